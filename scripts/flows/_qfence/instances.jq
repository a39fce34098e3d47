# Gives a record the instance of its VM among $vms. A voter that another run made may be on another Proxmox cluster.
include "_common/problems";

.name as $name
| ($vms | map(select(.name == $name))[0]) as $vm
| refuse(select($vm == null and (.meta.made_elsewhere | not)) | "there is no VM \($name) yet: apply makes it")
| .status = {instance: $vm.status.instance}
