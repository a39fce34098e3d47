# Helpers for writing records.

# Leaves out, at every depth, the fields that are null.
def without_nulls: walk(if type == "object" then with_entries(select(.value != null)) else . end);

# A record's `image`, from the variables image_source (a URL or a path) and, where set, image_datastore,
# image_file_name and image_checksum.
def image:
  (.image_source
   | if startswith("file://") then {path: ltrimstr("file://")}
     elif contains("://") then {url: .}
     elif startswith("~/") then {path: ($ENV.HOME + .[1:])}
     else {path: .} end)
  + {storage: .image_datastore, file_name: .image_file_name, checksum: .image_checksum};

# From the variables: the `renamed_from` and the `absent` of the record called $name.
def sync_fields($name): {
  renamed_from: ([.renamed // {} | to_entries[] | select(.value == $name).key][0]),
  absent: (if .absent == [] then null else .absent end)
};

# From the variables: why `renamed` does not fit the VMs that are called $names.
def rename_problems($names):
  .renamed // {}
  | (to_entries[] | select(.value | IN($names[]) | not)
     | "renamed gives \(.key) the name \(.value), which is no VM's: they are \($names | join(", "))"),
    ([.[]] | group_by(.)[] | select(length > 1) | "renamed gives the name \(.[0]) to more than one VM");
