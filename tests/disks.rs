//! The installer writes and erases the right disks, and no others.
