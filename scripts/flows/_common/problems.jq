# Ends the flow with every message that `problems` gives. With none, the input passes.
def refuse(problems):
  [problems] as $found
  | if $found == [] then . else $found | map("pvepipe: error: \(.)\n") | add | halt_error(1) end;
