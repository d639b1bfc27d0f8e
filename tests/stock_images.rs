//! Images that have no kubelet, and Sites behind a proxy.
