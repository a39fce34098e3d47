// Package console compiles only after `npm run build`.
package console

import _ "embed"

//go:embed dist/index.html
var Page string
