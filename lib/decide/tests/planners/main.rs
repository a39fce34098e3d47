//! A table for each planner: a record and a VM go in, and the writes, differences or refusal come out.

mod creation;
mod disks;
mod first_boot;
mod freeing;
mod guests;
mod identity;
mod moving;
mod nodes;
mod rolls;
mod settings;
mod support;
