//! Planners. Each looks at a record and a VM, and gives the next write, or none when only notes remain.

mod astray;
pub mod cdrom;
pub mod claims;
pub mod clone_route;
pub mod create;
pub mod difference;
mod disk_notes;
pub mod disks;
pub mod doubt;
mod effect;
pub mod first_start;
pub mod holding;
pub mod inheritance;
pub mod lease;
pub mod native;
pub mod native_keys;
pub mod needs;
mod nics;
pub mod origin;
pub mod outlook;
pub mod ownership;
mod placement;
pub mod privileges;
pub mod removal;
pub mod retiring;
pub mod roll;
pub mod seed;
pub mod settings;
mod step;
mod write;

pub use step::{MOST_WRITES, Planner, Step, own_mark, predict_all};
pub use write::Write;
