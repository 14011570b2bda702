//! A rolling update's decisions. Pure: `ops::rolling` carries them out.

pub mod decide;
#[cfg(test)]
mod simulation;
