# Picks the output $name, or all of them, as JSON; with $raw, as bare text.
include "_common/problems";

(. // {})
| if $name == "" then ., "\n"
  elif has($name) | not then refuse("there is no output `\($name)`: use one of \(keys | join(", "))")
  elif $raw == "" then (.[$name] | if type == "string" then tojson else . end), "\n"
  elif .[$name] | type | IN("string", "number", "boolean") then .[$name]
  else refuse("-raw prints only text, numbers and booleans: leave it out to get `\($name)` as JSON")
  end
