const fs = require("node:fs");
const heading = require("stand-in-heading");

fs.mkdirSync("dist", { recursive: true });
fs.writeFileSync("dist/index.html", heading(`console built by Node.js ${process.versions.node}`));
