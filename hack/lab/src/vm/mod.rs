//! A server that is a QEMU virtual machine.
