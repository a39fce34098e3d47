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
