//! The layers of user data: naming them at the start, and reading them when a host asks.

use anyhow::Result;
use machineops_crds::{Recipe, UserData};

use super::Contents;
use crate::config_map;
use crate::engine::Context;

pub async fn add_layer(ctx: &Context, recipe: &mut Recipe, layer: Option<&UserData>) -> Result<()> {
    let Some(layer) = layer else { return Ok(()) };
    recipe.flavor = layer.flavor.unwrap_or(recipe.flavor);
    recipe.values.extend(layer.values.clone());
    if let Some(downloads) = &layer.downloads {
        recipe.downloads.get_or_insert_default().merge(downloads.clone());
    }
    if let Some(reference) = &layer.config_map_ref {
        let content = config_map::read(ctx, reference, "UserData").await?.reference;
        // One that several layers name would run its commands twice.
        if !recipe.cloud_configs.contains(&content) {
            recipe.cloud_configs.push(content);
        }
    }
    Ok(())
}

pub async fn contents(ctx: &Context, recipe: &Recipe) -> Result<Contents> {
    let mut contents = Contents::default();
    for map in &recipe.cloud_configs {
        let data = config_map::read_again(ctx, map).await?;
        contents.cloud_configs.extend(data.into_iter().map(|(key, text)| (format!("{}/{key}", map.name), text)));
    }
    if let Some(files) = &recipe.bootstrap_files {
        contents.bootstrap_files = config_map::read_again(ctx, files).await?;
    }
    Ok(contents)
}
