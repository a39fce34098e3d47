# pvepipe's manual page or completions ($kind), from its help ($usage) and the flows' JSON files (the inputs).

def section($title): $usage | split("\n\n")[] | select(startswith($title)) | split("\n")[1:] | map(select(. != ""));
def rows($title): section($title) | map(capture("^  (?<term>\\S+( \\S+)*)(  +(?<help>.*))?$"));
def word: .term | split(" ")[0];
def roff: gsub("\\\\"; "\\e") | gsub("-"; "\\-") | gsub("'"; "\\(aq");
def roff_list: .[] | ".TP", ".B \(.term | roff)", (.help // "" | roff);

([inputs | {(input_filename | split("/")[-2:] | join("/")): .}] | add) as $files
| def own_verbs: [(.include[]? | $files[ltrimstr("../")] | values | own_verbs), .verbs // {}] | add;
  [$files | to_entries[] | select(.key | test("^[^_].*/variables.json$"))
   | {term: (.key | split("/")[0]), help: .value.description, verbs: (.value | own_verbs)}] as $flows
| (rows("Verbs") | map(word) | join(" ")) as $verbs
| (rows("Options") | map(word) | join(" ")) as $options
| ($flows | map(.term) + (rows("Usage") | map(.term | split(" ")[1]) - ["FLOW", "--version"]) | join(" ")) as $names
| ($flows | map(select(.verbs != {}) | {term, own: (.verbs | keys | join(" "))})) as $special
| if $kind == "man" then
    ".TH pvepipe 1", ".SH NAME", "pvepipe \\- \($usage | split("\n")[0] | roff)",
    ".SH SYNOPSIS", (rows("Usage") | roff_list),
    ".SH FLOWS", ($flows | roff_list),
    ".SH VERBS", (rows("Verbs") | roff_list),
    ([$flows[] | .term as $flow | .verbs | to_entries[] | {term: "\($flow) \(.key)", help: .value}] | roff_list),
    ".SH OPTIONS", "Each takes one dash or two.", (rows("Options") | roff_list),
    ".SH ENVIRONMENT", (rows("Environment") | roff_list),
    ".SH \"EXIT STATUS\"", ("0 on success, 1 on any error, and 2 only from status and -detailed-exitcode. ssh gives its command's." | roff),
    ".SH EXAMPLES", ".nf", (section("Example")[] | roff), ".fi"
  elif $kind == "bash" then
    "_pvepipe() {",
    "  local word=${COMP_WORDS[COMP_CWORD]} words=",
    "  case $COMP_CWORD:${COMP_WORDS[1]}:$word in",
    "    1:*) words='\($names)' ;;",
    "    *:*:-*) words='\($options)' ;;",
    ($special[] | "    2:\(.term):*) words='\($verbs) \(.own)' ;;"),
    "    2:*) words='\($verbs)' ;;",
    "  esac",
    "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))",
    "}",
    "complete -o default -F _pvepipe pvepipe"
  elif $kind == "zsh" then
    "#compdef pvepipe",
    "case $CURRENT:$words[2]:$PREFIX in",
    "  2:*) compadd \($names) ;;",
    "  *:*:-*) compadd -- \($options) ;;",
    ($special[] | "  3:\(.term):*) compadd \($verbs) \(.own) ;;"),
    "  3:*) compadd \($verbs) ;;",
    "  *) _files ;;",
    "esac"
  else
    "complete -c pvepipe -f -n 'test (count (commandline -opc)) = 1' -a '\($names)'",
    "complete -c pvepipe -f -n 'test (count (commandline -opc)) = 2' -a '\($verbs)'",
    ($special[]
     | "complete -c pvepipe -f -n 'test (count (commandline -opc)) = 2; and __fish_seen_subcommand_from \(.term)' -a '\(.own)'"),
    (rows("Options")[] | "complete -c pvepipe -o \(word[1:])\(if .term == word then "" else " -r" end) -d \(.help | @sh)")
  end
