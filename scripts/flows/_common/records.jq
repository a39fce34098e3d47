# Helpers for writing records.

# Leaves out, at every depth, the fields that are null.
def without_nulls: walk(if type == "object" then with_entries(select(.value != null)) else . end);

# A path as a tool takes it, from `file://PATH` or `~/PATH`. Anything else stays as it is.
def local_path: if type == "string" and startswith("~/") then $ENV.HOME + .[1:] else ltrimstr("file://") end;

# A record's `image`, from the variables image_source (a URL or a path) and, where set, image_datastore,
# image_file_name and image_checksum.
def image:
  (.image_source
   | if contains("://") and (startswith("file://") | not) then {url: .} else {path: local_path} end)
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
