//! The stages in the order in which scripts/lib/pipeline.sh runs them, for preflight. A test keeps the two alike.

use crate::{
    CloneStage, DiskStage, EnsureStage, ImageStage, KeysStage, SHUTDOWN_SECONDS, SeedStage, Stage, StartStage,
    StopStage, SyncStage, TemplateStage,
};

pub type Pipeline = Vec<Box<dyn Stage>>;

pub fn apply(adopt: bool, as_template: bool) -> Pipeline {
    vec![
        Box::new(ImageStage::for_new_vms()),
        Box::new(CloneStage { adopt }),
        Box::new(EnsureStage { adopt }),
        Box::new(DiskStage::default()),
        Box::new(SeedStage),
        if as_template { Box::new(TemplateStage) } else { Box::new(StartStage { first_boot_only: true }) },
    ]
}

pub fn replace() -> Pipeline {
    vec![
        Box::new(ImageStage::for_all_vms()),
        Box::new(StopStage { seconds: SHUTDOWN_SECONDS }),
        Box::new(EnsureStage { adopt: false }),
        Box::new(DiskStage::default()),
        Box::new(SeedStage),
        Box::new(StartStage { first_boot_only: false }),
    ]
}

pub fn sync() -> Pipeline {
    vec![Box::new(SyncStage::whole()), Box::new(KeysStage)]
}
