//! A rolling update's decisions. Pure: `ops::rolling` carries them out.

pub mod abort;
pub mod decide;
#[cfg(test)]
mod examples;
pub mod gate;
pub mod limits;
pub mod preview;
pub mod request;
pub mod retire;
pub mod rotation;
#[cfg(test)]
mod simulation;
pub mod targets;
pub mod view;
