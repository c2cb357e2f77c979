//! Spreads nodes over store sessions.
//!
//! Closing a ZooKeeper session writes one transaction with all its paths. Past `jute.maxbuffer` (1 MiB) that can take
//! the ensemble down and keep it from restarting, so no session gets near that size.

/// Leaves room for the request notes, which all go to the first owner uncounted.
const BYTES_PER_OWNER: u32 = 800_000;
/// ZooKeeper allows 60 connections from one address by default.
const MOST_OWNERS: usize = 48;

/// Room that one node takes on one owner.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Charge {
    owner: u8,
    bytes: u16,
}

impl Charge {
    pub fn owner(self) -> usize {
        self.owner.into()
    }

    pub fn is_empty(self) -> bool {
        self.bytes == 0
    }
}

#[derive(Default)]
pub(super) struct Owners {
    loads: Vec<u32>,
}

impl Owners {
    /// Finds one owner with room for all these nodes.
    pub fn charge<const N: usize>(&mut self, sizes: [usize; N]) -> Option<[Charge; N]> {
        let sizes = sizes.map(|bytes| u16::try_from(bytes).unwrap_or(u16::MAX));
        let total: u32 = sizes.iter().copied().map(u32::from).sum();
        let owner = self.loads.iter().position(|load| load + total <= BYTES_PER_OWNER).or_else(|| {
            (self.loads.len() < MOST_OWNERS).then(|| {
                self.loads.push(0);
                self.loads.len() - 1
            })
        })?;
        self.loads[owner] += total;
        let owner = u8::try_from(owner).expect("owners are few");
        Some(sizes.map(|bytes| Charge { owner, bytes }))
    }

    pub fn total(&self) -> u32 {
        self.loads.iter().sum()
    }

    pub fn refund(&mut self, charge: &mut Charge) {
        if !charge.is_empty() {
            self.loads[charge.owner()] -= u32::from(charge.bytes);
            charge.bytes = 0;
        }
    }
}
