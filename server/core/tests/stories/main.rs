//! The election logic's rules and races, each as the shortest story that shows it.

mod adoption;
mod draining;
mod forgetting;
mod history;
mod leases;
mod leaving;
mod observing;
mod parking;
mod queueing;
mod script;
mod sets;
mod stage;
mod steering;
mod stopping;
mod trying;
