//! Puts files on a storage, and removes volumes. An upload's guard is a name that is never used twice.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Vm, file_names, storage_of};
use pvepipe_decide::plan::needs::Need;
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_proxmox::{Method, Params, Result, Retry, Source, Upload, segment};
use pvepipe_record::{Code, Record};

use super::executor::Operation;

/// Gives the seed's volume.
pub struct UploadSeed<'a> {
    pub vm: &'a Vm,
    pub storage: &'a str,
    pub iso: &'a [u8],
    pub content_hash: &'a str,
    /// It takes the place of Proxmox's own drive in a VM that HA could start on any node so far.
    pub must_be_shared: bool,
}

impl UploadSeed<'_> {
    fn new_name(&self, record: &Record) -> String {
        file_names::seed(record, self.vm.vmid, self.content_hash, self.iso.len(), fastrand::u32(..))
    }

    /// The volume differs from call to call, in its nonce.
    pub fn likely_volume(&self, record: &Record) -> String {
        format!("{}:iso/{}", self.storage, self.new_name(record))
    }
}

impl Operation for UploadSeed<'_> {
    type Output = String;

    fn needs(&self, _: &Record) -> Vec<Need> {
        let mut needs = vec![
            Need::on_storage(self.storage, "Datastore.AllocateTemplate"),
            Need::FileSpace(self.storage.into()),
            Need::RemovableSeed(self.storage.into()),
        ];
        needs.extend(self.must_be_shared.then(|| Need::SharedSeed(self.storage.into())));
        needs
    }

    fn predict(self, record: &mut Record) -> String {
        self.likely_volume(record)
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<String> {
        let node = &self.vm.node;
        // The stage looks for leftovers in this listing next.
        let list = || drop(cluster.files(node, self.storage, "iso", Age::Any));
        join(list, || upload(cluster, node, self.storage, "iso", Source::Bytes(self.iso), || self.new_name(record)))
    }
}

/// Gives the volume. `new_name` must never give one name twice.
pub(super) fn upload(
    cluster: &Cluster,
    node: &str,
    storage: &str,
    content: &str,
    source: Source,
    new_name: impl Fn() -> String,
) -> Result<String> {
    let mut tries = cluster.tries();
    loop {
        let file_name = new_name();
        let volume = format!("{storage}:{content}/{file_name}");
        let Err(error) = cluster.api.upload(node, storage, &Upload { content, file_name: &file_name, source }) else {
            return Ok(volume);
        };
        let is_lost = error.retry == Retry::Lost;
        if is_lost || error.failure.code == Code::Forbidden {
            cluster.require_upload_privilege(storage)?;
        }
        tries.again(error)?;
        if is_lost {
            cluster.let_uploads_finish()?;
            let files = cluster.files(node, storage, content, Age::fresh())?;
            if files.iter().any(|file| file.volume == volume && file.size == Some(source.size())) {
                return Ok(volume);
            }
        }
    }
}

/// Removing what is missing succeeds, so this is safe to repeat.
pub struct RemoveVolume<'a> {
    pub node: &'a str,
    pub volume: &'a str,
}

impl Operation for RemoveVolume<'_> {
    type Output = ();

    /// Only leftovers are removed this way, and `apply` goes on with a note where it may not.
    fn needs(&self, _: &Record) -> Vec<Need> {
        Vec::new()
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<()> {
        let Self { node, volume } = self;
        let path = format!("/nodes/{node}/storage/{}/content/{}", storage_of(volume), segment(volume));
        let mut tries = cluster.tries();
        while let Err(error) = cluster.api.run(Method::DELETE, &path, &Params::new()) {
            tries.again(error)?;
        }
        Ok(())
    }
}
