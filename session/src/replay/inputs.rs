//! Matches the arrays of a file to a module's inputs.

use std::collections::BTreeSet;

use hloprof_instrument::replay::Input;

use super::{ReplayHost, listed};
use crate::{Error, Result};

/// Each input's array: by its name, JAX's name for it, or its place. All must be used.
pub(super) fn keys_of(host: &impl ReplayHost, file: &str, inputs: &[Input]) -> Result<Vec<String>> {
    let all = host.array_keys(file)?;
    let (mut unused, mut keys) = (all.iter().cloned().collect::<BTreeSet<_>>(), Vec::new());
    for (number, input) in inputs.iter().enumerate() {
        let stem = input.name.rsplit_once('.').filter(|(_, suffix)| suffix.parse::<u64>().is_ok());
        let by_name = [Some(input.name.as_str()), input.label.as_deref(), stem.map(|(stem, _)| stem)];
        let by_place = [format!("arr_{number}"), number.to_string()];
        let mut names = by_name.into_iter().flatten().chain(by_place.iter().map(String::as_str));
        let Some(key) = names.find_map(|name| unused.take(name)) else {
            return Err(Error::new(format!(
                "{file} has no array for input {number}, `{}`, {}. Save all {} in order or by name; it has {}",
                input.name,
                input.array,
                inputs.len(),
                if all.is_empty() { "none".to_owned() } else { listed(&all, 8) },
            )));
        };
        host.check_array(file, &key, input)?;
        keys.push(key);
    }
    if !unused.is_empty() {
        return Err(Error::new(format!(
            "{file} has arrays that are no input of the module: {}",
            listed(unused, 3)
        )));
    }
    Ok(keys)
}
