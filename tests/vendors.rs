//! The whole life of a Host, behind the BMCs of each vendor.
