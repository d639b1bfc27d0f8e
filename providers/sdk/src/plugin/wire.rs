//! How a value crosses the wire. `messages.rs` applies this to each of the SDK's types.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret, SecretString};

/// The error says what made no sense.
pub type Received<T> = Result<T, String>;

pub trait Wire<W>: Sized {
    fn send(self) -> W;
    fn receive(wire: W) -> Received<Self>;
}

macro_rules! unchanged {
    ($($plain:ty),*) => {$(
        impl Wire<$plain> for $plain {
            fn send(self) -> Self {
                self
            }

            fn receive(wire: Self) -> Received<Self> {
                Ok(wire)
            }
        }
    )*};
}

unchanged!(String, bool, i32, i64, u32, u64);

/// For a message that the SDK always has. As everywhere in protobuf, one that is left out is empty.
macro_rules! always_there {
    ($own:ty, $wire:ty) => {
        impl Wire<Option<$wire>> for $own {
            fn send(self) -> Option<$wire> {
                Some(<Self as Wire<$wire>>::send(self))
            }

            fn receive(wire: Option<$wire>) -> Received<Self> {
                <Self as Wire<$wire>>::receive(wire.unwrap_or_default())
            }
        }
    };
}

/// For a struct with the same fields on both sides. One that is added to a single side does not compile.
/// Those after a semicolon are not sent.
macro_rules! same_fields {
    ($own:ty, $wire:ident: $($field:ident),* $(; $unsent:ident)?) => {
        impl Wire<proto::$wire> for $own {
            fn send(self) -> proto::$wire {
                proto::$wire { $($field: self.$field.send()),* }
            }

            fn receive(wire: proto::$wire) -> Received<Self> {
                Ok(Self { $($field: Wire::receive(wire.$field)?,)* $($unsent: Default::default())? })
            }
        }

        always_there!($own, proto::$wire);
    };
}

macro_rules! same_variants {
    ($name:ident: $($variant:ident),*) => {
        impl Wire<i32> for $name {
            fn send(self) -> i32 {
                match self {
                    $(Self::$variant => proto::$name::$variant.into()),*
                }
            }

            fn receive(wire: i32) -> Received<Self> {
                match proto::$name::try_from(wire) {
                    $(Ok(proto::$name::$variant) => Ok(Self::$variant),)*
                    _ => Err(format!("{wire} is no {}", stringify!($name))),
                }
            }
        }
    };
}

pub(super) use {always_there, same_fields, same_variants};

impl<T: Wire<W>, W> Wire<Option<W>> for Option<T> {
    fn send(self) -> Option<W> {
        self.map(T::send)
    }

    fn receive(wire: Option<W>) -> Received<Self> {
        wire.map(T::receive).transpose()
    }
}

impl<T: Wire<W>, W> Wire<Vec<W>> for Vec<T> {
    fn send(self) -> Vec<W> {
        self.into_iter().map(T::send).collect()
    }

    fn receive(wire: Vec<W>) -> Received<Self> {
        wire.into_iter().map(T::receive).collect()
    }
}

impl<T: Wire<W>, W> Wire<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn send(self) -> BTreeMap<String, W> {
        self.into_iter().map(|(key, value)| (key, value.send())).collect()
    }

    fn receive(wire: BTreeMap<String, W>) -> Received<Self> {
        wire.into_iter().map(|(key, value)| Ok((key, T::receive(value)?))).collect()
    }
}

impl Wire<u32> for u16 {
    fn send(self) -> u32 {
        self.into()
    }

    fn receive(wire: u32) -> Received<Self> {
        wire.try_into().map_err(|_| format!("{wire} is over 65535"))
    }
}

impl Wire<String> for SecretString {
    fn send(self) -> String {
        self.expose_secret().to_owned()
    }

    fn receive(wire: String) -> Received<Self> {
        Ok(wire.into())
    }
}

impl Wire<prost_types::Timestamp> for SystemTime {
    fn send(self) -> prost_types::Timestamp {
        self.into()
    }

    fn receive(wire: prost_types::Timestamp) -> Received<Self> {
        wire.try_into().map_err(|_| "a time is out of range".to_owned())
    }
}

impl Wire<prost_types::Duration> for Duration {
    fn send(self) -> prost_types::Duration {
        self.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
    }

    fn receive(wire: prost_types::Duration) -> Received<Self> {
        wire.try_into().map_err(|_| "a duration is negative".to_owned())
    }
}

always_there!(SystemTime, prost_types::Timestamp);
always_there!(Duration, prost_types::Duration);
