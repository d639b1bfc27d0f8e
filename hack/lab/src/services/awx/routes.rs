//! The API's reads, with their filters and pages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Answer, INVENTORY, State};

/// A setting of AWX's, whose default is 200.
const MOST_PAGE_SIZE: usize = 25;

pub fn not_found() -> Answer {
    Answer::new(404, json!({"detail": "Not found."}))
}

fn spelt(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

fn page(mut all: Vec<Value>, query: &BTreeMap<String, String>) -> Answer {
    let number = |key: &str| query.get(key).and_then(|text| text.parse::<usize>().ok());
    for (key, wanted) in query {
        match key.as_str() {
            "id" | "name" | "host_name" => all.retain(|item| spelt(&item[key]) == *wanted),
            "status__in" => all.retain(|item| wanted.split(',').any(|status| item["status"] == status)),
            "created__gte" => all.retain(|item| spelt(&item["created"]) >= *wanted),
            "order_by" if wanted.starts_with('-') => all.reverse(),
            "order_by" | "page" | "page_size" => {}
            _ => return Answer::new(403, json!({"detail": format!("Filtering on {key} is not allowed.")})),
        }
    }
    let (size, page) = (number("page_size").unwrap_or(MOST_PAGE_SIZE).min(MOST_PAGE_SIZE), number("page").unwrap_or(1));
    let results: Vec<_> = all.iter().skip(page.saturating_sub(1) * size).take(size).collect();
    if results.is_empty() && page != 1 {
        return Answer::new(404, json!({"detail": "Invalid page."}));
    }
    let next = (page * size < all.len()).then(|| format!("/wrong/base/?page={}", page + 1));
    Answer::new(200, json!({"count": all.len(), "next": next, "results": results}))
}

impl State {
    /// `kind` is as in a path: `job_templates` or `workflow_job_templates`.
    pub(super) fn template(&self, kind: &str, id: &str) -> Option<usize> {
        self.templates.iter().position(|it| format!("{}s", spelt(&it["type"])) == kind && spelt(&it["id"]) == id)
    }

    pub(super) fn job(&self, kind: &str, id: &str) -> Option<usize> {
        let is_it = |shown: &Value| format!("{}s", spelt(&shown["type"])) == kind && spelt(&shown["id"]) == id;
        self.jobs.iter().position(|job| !job.is_purged && is_it(&job.shown))
    }

    pub(super) fn get(&self, path: &str, query: &BTreeMap<String, String>) -> Answer {
        match self.find(&path.split('/').skip(1).collect::<Vec<_>>()) {
            Some(Value::Array(all)) => page(all, query),
            Some(one) => Answer::new(200, one),
            None => not_found(),
        }
    }

    fn find(&self, path: &[&str]) -> Option<Value> {
        let host = |id: &str| self.hosts.iter().find(|host| spelt(&host["id"]) == id);
        Some(match *path {
            ["inventories"] => json!([{"id": INVENTORY, "name": "metal"}]),
            ["inventories", "1", "hosts"] => json!(self.hosts),
            ["inventories", "1", "groups"] => json!(self.groups),
            // The first host has its UUID in a variable, and the others in their cached facts.
            ["hosts", "1", "variable_data"] => json!({"machineops_uuid": host("1")?["uuid"]}),
            ["hosts", "1", "ansible_facts"] | ["hosts", _, "variable_data"] => json!({}),
            ["hosts", id, "ansible_facts"] => {
                json!({"ansible_product_uuid": host(id)?["uuid"], "ansible_processor_vcpus": 64})
            }
            ["unified_jobs"] => {
                let mut all: Vec<_> =
                    self.jobs.iter().filter(|job| !job.is_purged).map(|job| job.shown.clone()).collect();
                all.iter_mut().filter_map(Value::as_object_mut).for_each(|job| drop(job.remove("extra_vars")));
                json!(all)
            }
            [kind @ ("job_templates" | "workflow_job_templates")] => {
                self.templates.iter().filter(|it| format!("{}s", spelt(&it["type"])) == kind).cloned().collect()
            }
            [kind, id, ref rest @ ..] if kind.ends_with("templates") => {
                let template = &self.templates[self.template(kind, id)?];
                let question = json!({"variable": "machineops_user_data", "type": "password", "max": 100_000});
                match (rest, template.get("step")) {
                    ([], _) => template.clone(),
                    (["launch"], _) => {
                        let needed: Vec<_> = template["requires"].as_str().into_iter().collect();
                        json!({"variables_needed_to_start": needed, "passwords_needed_to_start": []})
                    }
                    (["survey_spec"], _) => json!({"spec": [question]}),
                    (["workflow_nodes"], Some(step)) => json!([{
                        "unified_job_template": step, "inventory": null, "job_type": null,
                        "summary_fields": {"unified_job_template": {"id": step, "unified_job_type": "job"}},
                    }]),
                    _ => return None,
                }
            }
            [kind, id, ref rest @ ..] => {
                let job = &self.jobs[self.job(kind, id)?];
                match (rest, job.step) {
                    ([], _) => job.shown.clone(),
                    (["job_events"], None) => job.lines.iter().map(|line| json!({"stdout": line})).collect(),
                    (["job_host_summaries"], None) => {
                        job.reached.iter().map(|host| json!({"host_name": host, "ok": 3})).collect()
                    }
                    (["workflow_nodes"], Some(step)) => {
                        let shown = &self.jobs[step].shown;
                        json!([{"summary_fields": {"job": {"id": shown["id"], "type": "job", "status": shown["status"]}}}])
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
