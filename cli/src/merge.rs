//! `hloprof merge`.

use hloprof_profile::Profile;
use itertools::Itertools;

use crate::arguments::Merge;
use crate::{Error, files, say};

pub fn merge(call: &Merge) -> Result<(), Error> {
    call.files.iter().try_for_each(|file| files::refuse_to_overwrite(file, "profile", &call.output))?;
    let mut profiles: Vec<Profile> = Vec::new();
    for file in &call.files {
        let profile = files::load(file)?;
        if let Some(earlier) = profiles.iter().position(|known| shares_a_device(known, &profile)) {
            let [earlier, file] = [&call.files[earlier], file].map(|path| files::title(path));
            return Err(Error::WrongCall(format!("{file} repeats the figures of {earlier}. Name each once")));
        }
        profiles.push(profile);
    }
    let merged = Profile::merged(profiles);
    merged.warnings.iter().for_each(|warning| say("warning", warning));
    files::write(&call.output, &merged.to_bytes())
}

/// One may be a copy of the other, or the result of an earlier merge that a glob has caught.
fn shares_a_device(one: &Profile, other: &Profile) -> bool {
    fn figures<'p>(profile: &'p Profile, device: &str) -> Vec<(&'p str, Option<u64>, Option<u64>)> {
        let rows = profile.rows().filter(|row| row.device == device);
        rows.map(|row| (&*row.name, row.count, row.time_us.map(f64::to_bits))).sorted_unstable().collect()
    }
    let pairs = one.devices.iter().cartesian_product(&other.devices);
    let mut alike = pairs.filter(|(a, b)| a.calibration == b.calibration);
    alike.any(|(a, b)| figures(one, &a.device) == figures(other, &b.device))
}
