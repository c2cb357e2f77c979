//! The election logic's rules and races, each as the shortest story that shows it.

mod adoption;
mod leases;
mod observing;
mod queueing;
mod script;
mod stage;
mod steering;
