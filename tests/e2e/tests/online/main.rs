//! The tools and the flows against `pve-sim`, as one program so that it is linked once.

mod adoption;
mod agent;
mod clones;
mod connection;
mod destroy;
mod disks;
mod faults;
mod filters;
mod fixtures;
mod flows;
mod identity;
mod images;
mod in_place;
mod manual;
mod preflight;
mod races;
mod random;
mod rolls;
mod root_disk;
mod seeds;
mod sick_cluster;
