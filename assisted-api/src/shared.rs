//! Values that are large, and the same across a fleet, such as a processor's flags.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How many different values are looked through for an equal one.
const KEPT: usize = 64;

/// The values that were last made, the newest first.
static RECENT: Mutex<Vec<Weak<dyn Any + Send + Sync>>> = Mutex::new(Vec::new());

/// A value that shares its memory with equal ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shared<T>(Arc<T>);

impl<T: Any + Send + Sync + PartialEq> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().enumerate().find_map(|(place, other)| {
            let other = other.upgrade()?.downcast::<T>().ok()?;
            (*other == value).then_some((place, other))
        });
        let (place, shared) = known.unwrap_or_else(|| {
            let new = Arc::new(value);
            recent.truncate(KEPT - 1);
            recent.push(Arc::<T>::downgrade(&new));
            (recent.len() - 1, new)
        });
        recent[..=place].rotate_right(1);
        Self(shared)
    }
}

impl<T: Any + Send + Sync + PartialEq> FromIterator<T> for Shared<Vec<T>> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, to)
    }
}

impl<'de, T: Deserialize<'de> + Any + Send + Sync + PartialEq> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(from).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_use_stays_shared_while_others_come_and_go() {
        let first = Shared::from(vec![0]);
        for other in 1..4 * KEPT {
            assert_eq!(*Shared::from(vec![other]), [other]);
            assert!(Arc::ptr_eq(&first.0, &Shared::from(vec![0]).0));
        }
    }
}
