//! What exists in AWS.

use std::collections::BTreeMap;

use super::{Found, Ids, Key, Kind, Ownership, Reader, Variant};
use crate::aws;
use crate::error::Result;

/// Normally one resource for each key; a delete also removes duplicates.
#[derive(Debug, Default)]
pub struct Inventory(BTreeMap<Key, Vec<Found>>);

impl Inventory {
    /// Reads all kinds at once. Any failed read fails the whole, since it must never pass for absence.
    pub async fn read(reader: &Reader<'_>, kinds: impl IntoIterator<Item = Kind>) -> Result<Self> {
        let listings = kinds.into_iter().map(|kind| kind.list(reader));
        Ok(aws::gather(listings).await?.into_iter().collect())
    }

    pub fn extend(&mut self, found: impl IntoIterator<Item = Found>) {
        for found in found {
            let twins = self.0.entry(found.key.clone()).or_default();
            twins.push(found);
            twins.sort_by(|a, b| a.id.cmp(&b.id));
        }
    }

    pub fn into_all(self) -> impl Iterator<Item = Found> {
        self.0.into_values().flatten()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Found> {
        self.0.values().flatten()
    }

    pub fn all(&self, key: &Key) -> &[Found] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, key: &Key) -> Option<&Found> {
        self.all(key).first()
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Found> {
        self.0.get_mut(key)?.first_mut()
    }

    pub fn named<R: Variant>(&self, name: &str) -> Option<(&Found, &R)> {
        let found = self.get(&Key::new(R::KIND, name))?;
        Some((found, found.get()?))
    }

    pub fn of<'a, R: Variant + 'a>(&'a self) -> impl Iterator<Item = (&'a Found, &'a R)> {
        self.iter().filter_map(|found| Some((found, found.get()?)))
    }

    pub fn ids(&self) -> Ids {
        let mut ids = Ids::default();
        for found in self
            .iter()
            .filter(|found| found.ownership != Ownership::Foreign)
        {
            ids.insert(&found.key, &found.id, found.outputs.clone());
        }
        ids
    }
}

impl FromIterator<Found> for Inventory {
    fn from_iter<I: IntoIterator<Item = Found>>(found: I) -> Self {
        let mut inventory = Self::default();
        inventory.extend(found);
        inventory
    }
}
