# Gives a record the instance of its VM among $vms. A voter that another run made may be on another Proxmox cluster.
include "_common/problems";

. as {$name, $renamed_from}
| ($vms | map(select(.name | IN($name, $renamed_from)))[0]) as $vm
| refuse(select($vm == null and (.meta.made_elsewhere | not)) | "there is no VM \($name) yet: apply makes it")
| .status = ($vm.status | {instance, first_name: (.first_name // $vm.name)})
