//! The tree that GET reads.

use serde_json::{Value, json};

use super::Quirk::{self, *};
use super::boot::{self, Place};
use super::state::{Host, State, Switches};
use super::{inventory, media, power, sessions};

pub const ROOT: &str = "/redfish/v1";
pub const SYSTEMS: &str = "/redfish/v1/Systems";
pub const MANAGERS: &str = "/redfish/v1/Managers";
pub const BASEBOARD: &str = "/redfish/v1/Systems/HGX_Baseboard_0";
pub const STREAM: &str = "/redfish/v1/EventService/Stream.91";
pub const RESET: &str = "/Actions/ComputerSystem.Reset";
pub const INSERT: &str = "/Actions/VirtualMedia.InsertMedia";
pub const EJECT: &str = "/Actions/VirtualMedia.EjectMedia";
const SESSION_SERVICE: &str = "/redfish/v1/SessionService";
const EVENT_SERVICE: &str = "/redfish/v1/EventService";
const BASEBOARD_MANAGER: &str = "/redfish/v1/Managers/HGX_BMC_0";

pub fn sessions_path(switches: &Switches) -> &'static str {
    if switches.meets(SessionsElsewhere) { "/redfish/v1/Sessions" } else { "/redfish/v1/SessionService/Sessions" }
}

pub fn find(state: &mut State, path: &str) -> Option<Value> {
    let State { hosts, switches, sessions, uuid, .. } = state;
    let is_it = |resource: &Value| resource["@odata.id"] == path;
    let is_below =
        |parent: &str| path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    if let Some(host) = hosts.iter().find(|host| is_below(&host.system) || is_below(&host.manager)) {
        // Lazily, since the System is what clients poll.
        let parts: [fn(&Host, &Switches) -> Vec<Value>; 4] = [system, manager, slots, inventory::resources];
        return parts.into_iter().flat_map(|part| part(host, switches)).find(is_it);
    }
    let open = sessions.open().iter().map(|it| session(switches, it)).collect();
    [root(switches, &uuid.to_string()), session_service(switches)]
        .into_iter()
        .chain(collection(sessions_path(switches), "Session", open))
        .chain(switches.has_any(Quirk::STREAMS).then(event_service))
        .chain(top_collections(hosts, switches))
        .chain(
            hosts.first().filter(|_| switches.has(BaseboardFirst)).into_iter().flat_map(|it| baseboard(it, switches)),
        )
        .find(is_it)
}

pub fn session(switches: &Switches, session: &sessions::Session) -> Value {
    let body = json!({"SessionType": "Redfish", "UserName": session.username, "Context": session.context});
    resource(&format!("{}/{}", sessions_path(switches), session.id), "Session", "v1_6_0", body)
}

pub fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

pub fn links(resources: &[Value]) -> Vec<Value> {
    resources.iter().map(|resource| json!({"@odata.id": resource["@odata.id"]})).collect()
}

pub fn resource(path: &str, schema: &str, version: &str, mut body: Value) -> Value {
    body["@odata.id"] = path.into();
    body["@odata.type"] = format!("#{schema}.{version}.{schema}").into();
    body["Id"] = path.rsplit('/').next().into();
    body["Name"] = schema.into();
    body
}

fn listing(path: &str, schema: &str, members: &[Value]) -> Value {
    json!({
        "@odata.id": path,
        "@odata.type": format!("#{schema}Collection.{schema}Collection"),
        "Name": format!("{schema} Collection"),
        "Members@odata.count": members.len(),
        "Members": links(members),
    })
}

/// The members, and the collection that lists them.
pub fn collection(path: &str, schema: &str, mut members: Vec<Value>) -> Vec<Value> {
    members.push(listing(path, schema, &members));
    members
}

pub fn healthy() -> Value {
    json!({"State": "Enabled", "Health": "OK"})
}

fn root(switches: &Switches, uuid: &str) -> Value {
    let mut body = match switches.meets(BareRoot) {
        true => json!({}),
        false => json!({
            "Systems": link(SYSTEMS),
            "Managers": link(MANAGERS),
            "SessionService": link(SESSION_SERVICE),
            "Links": {"Sessions": link(sessions_path(switches))},
        }),
    };
    (body["RedfishVersion"], body["UUID"]) = ("1.17.0".into(), uuid.into());
    if !switches.meets(NoVendor) {
        body["Vendor"] = "machineops lab".into();
    }
    if switches.has_any(Quirk::STREAMS) && !switches.has(BareRoot) {
        body["EventService"] = link(EVENT_SERVICE);
    }
    resource(ROOT, "ServiceRoot", "v1_15_0", body)
}

fn session_service(switches: &Switches) -> Value {
    let body = json!({
        "ServiceEnabled": true,
        "SessionTimeout": sessions::IDLE_TIMEOUT.as_secs(),
        "Sessions": link(sessions_path(switches)),
    });
    resource(SESSION_SERVICE, "SessionService", "v1_1_8", body)
}

fn event_service() -> Value {
    resource(EVENT_SERVICE, "EventService", "v1_10_0", json!({"ServiceEnabled": true, "ServerSentEventUri": STREAM}))
}

fn top_collections(hosts: &[Host], switches: &Switches) -> [Value; 2] {
    let members = |board: &str, own: fn(&Host) -> &str| {
        let strays =
            ["/redfish/v1/Chassis/Missing", SESSION_SERVICE].into_iter().filter(|_| switches.meets(StrayMembers));
        let board = switches.meets(BaseboardFirst).then_some(board);
        board.into_iter().chain(strays).chain(hosts.iter().map(own)).map(link).collect::<Vec<_>>()
    };
    [
        listing(SYSTEMS, "ComputerSystem", &members(BASEBOARD, |host| &host.system)),
        listing(MANAGERS, "Manager", &members(BASEBOARD_MANAGER, |host| &host.manager)),
    ]
}

fn baseboard(host: &Host, switches: &Switches) -> Vec<Value> {
    let body = json!({
        "SerialNumber": "BASEBOARD",
        "PowerState": "On",
        "Bios": link(&format!("{BASEBOARD}/Bios")),
        "Processors": link(&format!("{BASEBOARD}/Processors")),
        "Links": {"ManagedBy": [link(BASEBOARD_MANAGER)]},
        "Actions": {"#ComputerSystem.Reset": {"target": format!("{BASEBOARD}{RESET}")}},
    });
    let gpus = inventory::gpus(host, switches, BASEBOARD);
    let mut resources = collection(&format!("{BASEBOARD}/Processors"), "Processor", gpus);
    resources.push(resource(BASEBOARD, "ComputerSystem", "v1_20_0", body));
    resources.push(resource(BASEBOARD_MANAGER, "Manager", "v1_17_0", json!({"FirmwareVersion": "HGX-1"})));
    resources
}

/// The System, and the small resources beside it.
fn system(host: &Host, switches: &Switches) -> Vec<Value> {
    let (path, mut body, mut beside) = (&host.system, inventory::summary(host, switches), Vec::new());
    (body["PowerState"], body["Status"]) = (power::state(host), json!({"State": "Enabled", "Health": host.health}));
    if !switches.meets(NoManagerLink) {
        body["Links"][if switches.meets(NoManagedBy) { "Managers" } else { "ManagedBy" }] =
            json!([link(&host.manager)]);
    }

    let (mut reset, types) = (json!({"target": format!("{path}{RESET}")}), power::reset_types(switches));
    if switches.meets(ResetTypesInActionInfo) {
        let info = json!({"Parameters": [{"Name": "ResetType", "Required": true, "AllowableValues": types}]});
        reset["@Redfish.ActionInfo"] = format!("{path}/ResetActionInfo").into();
        beside.push(resource(&format!("{path}/ResetActionInfo"), "ActionInfo", "v1_3_0", info));
    } else if !switches.meets(NoResetTypesListed) {
        reset["ResetType@Redfish.AllowableValues"] = types.into();
    }
    body["Actions"]["#ComputerSystem.Reset"] = reset;

    for (place, at) in boot::places(host, switches) {
        let mut members = boot::to_json(&host.boot, switches, place);
        match place {
            Place::System => body["Boot"] = members["Boot"].take(),
            Place::Settings if !switches.has(UnlistedSettings) => {
                body["@Redfish.Settings"] = json!({"SettingsObject": link(&at)});
            }
            Place::FujitsuConfig => body["Oem"] = json!({"ts_fujitsu": {"BootConfig": link(&at)}}),
            _ => {}
        }
        beside.extend((place != Place::System).then(|| resource(&at, "Settings", "v1_0_0", members)));
    }

    let secure_boot = json!({"SecureBootEnable": switches.meets(SecureBoot), "SecureBootMode": "UserMode"});
    body["SecureBoot"] = link(&format!("{path}/SecureBoot"));
    beside.push(resource(&format!("{path}/SecureBoot"), "SecureBoot", "v1_1_0", secure_boot));

    let drives = format!("{path}/VirtualMedia");
    if switches.meets(EmptyMediaUnderSystem) {
        beside.push(listing(&drives, "VirtualMedia", &[]));
    }
    if switches.has(EmptyMediaUnderSystem) || media::collections(host, switches).contains(&drives) {
        body["VirtualMedia"] = link(&drives);
    }
    beside.insert(0, resource(path, "ComputerSystem", "v1_20_0", body));
    beside
}

fn manager(host: &Host, switches: &Switches) -> Vec<Value> {
    let mut body = json!({"ManagerType": "BMC", "FirmwareVersion": "4.40.10.00", "Status": healthy()});
    if !switches.has(NoManagerLink) {
        body["Links"]["ManagerForServers"] = json!([link(&host.system)]);
    }
    if let Some((_, attributes)) = boot::places(host, switches).iter().find(|(_, at)| at.contains("/DellAttributes/")) {
        body["Links"]["Oem"] = json!({"Dell": {"DellAttributes": [link(attributes)]}});
    }
    let drives = format!("{}/VirtualMedia", host.manager);
    if media::collections(host, switches).contains(&drives) {
        body["VirtualMedia"] = link(&drives);
    }
    vec![resource(&host.manager, "Manager", "v1_17_0", body)]
}

fn slots(host: &Host, switches: &Switches) -> Vec<Value> {
    let list = |parent: String| {
        let slots = host.slots.iter().map(|slot| {
            let path = format!("{parent}/{}", slot.id);
            resource(&path, "VirtualMedia", "v1_6_0", slot.to_json(switches, &path))
        });
        collection(&parent, "VirtualMedia", slots.collect())
    };
    media::collections(host, switches).into_iter().flat_map(list).collect()
}
