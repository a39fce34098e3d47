# From the records, and the targets as arguments: STACK/NAME for each place where a target that no record names may be.
# That is the stack in the target itself, or else $stack, or else the records' own.

def stack: .stack // "default";

map(.name, "\(stack)/\(.name)") as $named
| (if $stack != "" then [$stack] else map(stack) end) as $stacks
| [($ARGS.positional - $named)[] | if contains("/") then . else "\($stacks[])/\(.)" end]
| unique[]
| select(test("^[A-Za-z0-9._-]+/[A-Za-z0-9._-]+$"))
