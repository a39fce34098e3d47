# From an empty Proxmox cluster to an Ansible inventory: `make`. Each step may be run again, and then changes nothing.
# With sops: make PVEPIPE=./with-sops        Behind NAT: make VARS='-var-file lab.tfvars -var-file nat.tfvars'
PVEPIPE = pvepipe
VARS = -var-file lab.tfvars

.PHONY: inventory template nodes plan restart replace

inventory: nodes
	$(PVEPIPE) k3s output $(VARS) -raw ansible_inventory >hosts.ini.new
	mv hosts.ini.new hosts.ini

# The nodes boot from the image itself. The template is for the VMs beside them, as in ../vms.
template:
	$(PVEPIPE) template apply -var-file ../template/debian.tfvars

nodes: template
	$(PVEPIPE) k3s apply $(VARS)

plan:
	$(PVEPIPE) k3s plan $(VARS)

restart:
	$(PVEPIPE) k3s restart $(VARS) -before hooks/drain -after hooks/uncordon -health hooks/healthy

replace:
	$(PVEPIPE) k3s replace $(VARS) -wait -before hooks/leave -after hooks/join -health hooks/healthy
