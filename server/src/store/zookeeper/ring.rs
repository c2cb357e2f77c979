//! Reads the other brokers' records. An idle broker does that with one small request, however many brokers there are.

use tenure_core::owner::{OwnerName, Record};
use zookeeper_client::{Client, Error};

use super::{
    deadline::in_time,
    registry::{Place, Registration, visible},
};

const RECORDS_PER_READ: usize = 250;

pub struct Ring<'a> {
    client: &'a Client,
    own: &'a Registration,
    /// The others, beginning after this broker.
    names: Vec<OwnerName>,
    /// The directory's `pzxid` when it was listed.
    listed_at: Option<i64>,
}

impl<'a> Ring<'a> {
    pub fn new(client: &'a Client, own: &'a Registration) -> Self {
        Self { client, own, names: Vec::new(), listed_at: None }
    }

    pub async fn read(&mut self, all: bool) -> Result<Vec<Record>, Error> {
        let (records, changed_at) = self.read_listed(all).await?;
        if changed_at == self.listed_at {
            return Ok(records);
        }
        let listing = match in_time(self.client, "a listing", self.client.list_children(&self.own.dir)).await {
            Err(Error::NoNode | Error::NoAuth) => Vec::new(),
            listing => listing?,
        };
        let own = self.own.place.name;
        self.names = listing.iter().filter_map(|name| Place::parse_name(name)).filter(|name| *name != own).collect();
        self.names.sort_by_key(|name| name.wrapping_sub(own));
        self.listed_at = changed_at;
        Ok(self.read_listed(all).await?.0)
    }

    /// Returns the records, and the directory's `pzxid`.
    async fn read_listed(&mut self, all: bool) -> Result<(Vec<Record>, Option<i64>), Error> {
        let mut records = Vec::new();
        loop {
            let unread = self.names[records.len()..].iter().take(if all { RECORDS_PER_READ } else { 1 });
            let places: Vec<_> = unread.map(|name| Place::new(&self.own.dir, *name)).collect();
            let mut multi = self.client.new_multi_reader();
            multi.add_get_data(&self.own.dir)?;
            places.iter().try_for_each(|place| place.add_reads(&mut multi))?;
            let mut results = in_time(self.client, "a read of the brokers' records", multi.commit()).await?.into_iter();
            let changed_at = results.next().map(visible).transpose()?.flatten().map(|(_, stat)| stat.pzxid);
            for place in places {
                match place.parse(&mut results)? {
                    Some(found) => records.push(found.record),
                    None => _ = self.names.remove(records.len()),
                }
            }
            if records.len() == self.names.len() || !(all || records.is_empty()) {
                return Ok((records, changed_at));
            }
        }
    }
}
