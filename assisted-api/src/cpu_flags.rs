//! A processor's feature flags. They are half of an inventory, and the same across a fleet.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How many different lists are looked through for an equal one.
const KINDS: usize = 64;

/// The flags, as the kernel names them. Equal lists share their memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuFlags(Arc<Vec<String>>);

impl From<Vec<String>> for CpuFlags {
    fn from(flags: Vec<String>) -> Self {
        static RECENT: Mutex<Vec<Weak<Vec<String>>>> = Mutex::new(Vec::new());
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().filter_map(Weak::upgrade).find(|known| **known == flags);
        Self(known.unwrap_or_else(|| {
            let new = Arc::new(flags);
            recent.insert(0, Arc::downgrade(&new));
            recent.truncate(KINDS);
            new
        }))
    }
}

impl Deref for CpuFlags {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Serialize for CpuFlags {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(to)
    }
}

impl<'de> Deserialize<'de> for CpuFlags {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Vec::deserialize(from).map(Self::from)
    }
}
