//! High availability: its API, and the manager that acts on what the API is told.

pub mod groups;
pub mod manager;
pub mod placement;
pub mod requests;
pub mod resources;
pub mod rules;
mod sections;
mod validity;
