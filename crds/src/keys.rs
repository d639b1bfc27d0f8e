//! Labels, annotations, finalizers and taints. Whatever must survive a backup and restore is kept under one of these.

/// On an allocation, its Machine, its operations and the Host that it claims. Unlike a UID, it survives a restore.
pub const ALLOCATION_ID: &str = "machineops.dev/allocation-id";
/// On an allocation.
pub const ALLOCATION_UID: &str = "machineops.dev/allocation-uid";
pub const CONSUMER_UID: &str = "machineops.dev/consumer-uid";
/// On an allocation that was made to take another's place: that one's ID.
pub const SPARE_FOR: &str = "machineops.dev/spare-for";
/// On a version: its configuration's name, and its number.
pub const CONFIGURATION: &str = "machineops.dev/machine-configuration";
pub const CONFIGURATION_VERSION: &str = "machineops.dev/machine-configuration-version";
/// On an operation: the UID of the Host, or of the cloud instance's Machine, that it queues for.
pub const HOST_UID: &str = "machineops.dev/host-uid";
pub const CLASS: &str = "machineops.dev/machine-class";
pub const SITE: &str = "machineops.dev/site";
pub const RACK: &str = "machineops.dev/rack";
/// On a Secret that `kubectl machine host import` made for one BMC.
pub const IMPORTED: &str = "machineops.dev/imported";
/// On a Node, as kubeadm and older installers set them.
pub const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
pub const CAPACITY_TYPE: &str = "machineops.dev/capacity-type";
/// In an offering's capacity: GPUs of any make.
pub const GPU: &str = "machineops.dev/gpu";
/// On a Host, from its inventory. The CPUs are threads.
pub const MANUFACTURER: &str = "inventory.machineops.dev/manufacturer";
pub const MODEL: &str = "inventory.machineops.dev/model";
pub const ARCHITECTURE: &str = "inventory.machineops.dev/arch";
pub const CPUS: &str = "inventory.machineops.dev/cpus";
pub const MEMORY_GIB: &str = "inventory.machineops.dev/memory-gib";
pub const GPUS: &str = "inventory.machineops.dev/gpus";
/// On a Node: its Machine.
pub const MACHINE: &str = "machineops.dev/machine";
/// On a Node: the UID of the operation whose user data it joined with. On a token: the operation that minted it.
/// On an operation, as an annotation: the UID that it had when first seen. A copy bears another's, and never runs.
pub const OPERATION_UID: &str = "machineops.dev/operation-uid";

/// On an operation of a Machine with a class, until it has ended: that class.
pub const OPEN_IN_CLASS: &str = "machineops.dev/open-in-class";
/// On the operations that a rollout makes.
pub const PARENT_UID: &str = "machineops.dev/parent-operation-uid";
/// On an operation that a repair makes: its Machine.
pub const REPAIR_OF: &str = "machineops.dev/repair-of";
/// On a pool's allocations, their Machines and its rollouts.
pub const POOL: &str = "machineops.dev/pool";
/// A label on a pool's allocation, and a taint on its Node, while it is a spare.
pub const SPARE: &str = "machineops.dev/spare";
/// On an allocation that counts against a quota: a hash of its class and tenant.
pub const QUOTA_SEAT: &str = "machineops.dev/quota-seat";

/// On a Node or a Machine, with any value but `false`: nothing automatic starts on it.
pub const DO_NOT_DISRUPT: &str = "machineops.dev/do-not-disrupt";
/// On an operation of a rollout: when it was let go.
pub const RELEASED_AT: &str = "machineops.dev/released-at";
/// On a rollout: a hash of the Machines that a person was shown. It is refused if it finds others.
pub const SHOWN_TARGETS: &str = "machineops.dev/shown-targets";
/// On a rollout that `undo` made: the UID of the one that it takes back.
pub const UNDOES: &str = "machineops.dev/undoes";
/// On a pool's rollout: the revision of the class that it installs.
pub const CLASS_REVISION: &str = "machineops.dev/class-revision";
/// On an allocation: `KEY=VALUE`, a label of the Hosts or offerings that it tries first.
pub const PREFER: &str = "machineops.dev/prefer";
/// On a Machine: the boot ID that its Node had when a HostPowerOff ended. Repair leaves that boot alone.
pub const POWERED_OFF: &str = "machineops.dev/powered-off";
/// On a Host: the tenant whose data its disks may hold, as JSON.
pub const LAST_TENANT: &str = "machineops.dev/last-tenant";
/// On a Host: its addresses from an AddressPool, as JSON.
pub const LEASE: &str = "machineops.dev/lease";
/// On an AddressPool: the addresses that it has given out, by Host, as JSON.
pub const LEASES: &str = "machineops.dev/leases";

pub const LEASES_FINALIZER: &str = "machineops.dev/leased";
pub const ALLOCATION_FINALIZER: &str = "machineops.dev/machineallocation";
pub const OPERATION_FINALIZER: &str = "machineops.dev/machineoperation";
pub const HOST_FINALIZER: &str = "machineops.dev/claimed";
/// On a ConfigMap, followed by the UID of an operation that still has to read it.
pub const INPUT_FINALIZER_PREFIX: &str = "machineoperations.machineops.dev/";

/// On a configuration: the highest number ever given to a version of it.
pub const LATEST_VERSION: &str = "machineops.dev/latest-version";
/// On a version that has been used for a host.
pub const DEPLOYED: &str = "machineops.dev/deployed";
/// On a Machine: what its last install put on it, as JSON.
pub const INSTALLED: &str = "machineops.dev/installed";
/// On a Machine in a cloud: what its provider last said that it had made, as JSON.
pub const INSTANCE: &str = "machineops.dev/instance";
/// On a Machine in a cloud, until a replace has made its instance: the last checkpoint of that replace.
pub const UNFINISHED_REPLACE: &str = "machineops.dev/unfinished-replace";

/// Keeps pods off a new Node until its labels, taints and cordon are restored.
pub const STARTUP_TAINT: &str = "machineops.dev/startup";
/// On a Node that a drain cordoned, as opposed to a person.
pub const CORDONED_BY: &str = "machineops.dev/cordoned-by";
/// On a Node: the labels and taints that came from its configuration, as JSON.
pub const APPLIED: &str = "machineops.dev/applied";
/// On a Machine, between the deletion of its Node and the arrival of the next: what to restore, as JSON.
pub const SAVED_NODE: &str = "machineops.dev/saved-node";

/// On a Host: the certificate seen on first contact, or [`PIN_SYSTEM_ROOTS`].
pub const TLS_PIN: &str = "machineops.dev/tls-pin";
/// The first certificate was verified by the system's roots, so later ones must be too.
pub const PIN_SYSTEM_ROOTS: &str = "system-roots";
/// On a Host: the SSH keys seen on first contact or given by an install, as JSON.
pub const SSH_PINS: &str = "machineops.dev/ssh-pins";
/// On a Host: the network and the root disk of the system that last answered over SSH, as JSON.
pub const FOUND_SETUP: &str = "machineops.dev/found-setup";
/// On a Host with no BMC: the UID of the operation that last started an installer, whose ticket may ask for new jobs.
pub const INSTALLER_STARTED_BY: &str = "machineops.dev/installer-started-by";
/// On a Host: the hardware seen on first contact, as JSON.
pub const IDENTITY: &str = "machineops.dev/identity";
/// On a Host: the disk that the first install chose, as JSON.
pub const ROOT_DISK: &str = "machineops.dev/root-disk";
/// On a Host: what was last done to that disk, as JSON.
pub const DISK_STATE: &str = "machineops.dev/disk-state";
/// On a Host: the fixed, writable disks that an installer has seen since the last finished erase, as JSON.
pub const USED_DISKS: &str = "machineops.dev/used-disks";
/// On a Host: why it is not offered until `kubectl machine host offer`.
pub const WITHDRAWN: &str = "machineops.dev/withdrawn";
/// On a Host: why it is kept from allocations.
pub const QUARANTINE: &str = "machineops.dev/quarantine";

/// On an allocation: the name under which it got its ID. A copy under another name is refused.
pub const ALLOCATION_NAME: &str = "machineops.dev/allocation-name";
/// On an allocation: what was chosen for it, as JSON.
pub const SNAPSHOT: &str = "machineops.dev/snapshot";
/// On an allocation: its operations and how they ended, as JSON.
pub const LEDGER: &str = "machineops.dev/ledger";
/// On an allocation: how to release it, as JSON. `kubectl machine release` writes it.
pub const RELEASE: &str = "machineops.dev/release";
/// On a released allocation: who chose to let go of its host with nothing erased. `kubectl machine resolve` writes it.
pub const ABANDONED_BY: &str = "machineops.dev/abandoned-by";
