//! Where a new profile goes: a file, and a table on a stream.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hloprof_profile::Profile;
use hloprof_report::View;
use tempfile::{Builder, NamedTempFile};

use crate::job_age::{self, job_age};
use crate::report::command_with;
use crate::{Error, files, say, screen_of};

/// What tells one version of a file from the next.
type Version = Option<(u64, i64, i64)>;

const EARLIER: &str = "-earlier";

pub struct Destination {
    /// `-` stands for `stream`.
    path: Option<PathBuf>,
    /// The file as it was when this process last saw it.
    last_seen: Version,
    last_written: Version,
    /// Under `HLOPROF`, where other processes inherit the path.
    is_shared: bool,
    is_rank: bool,
    job_age: fn(is_rank: bool) -> Duration,
    stream: Option<File>,
    shows_all: bool,
    is_brief: bool,
    /// The shell's, which the job may leave.
    first_folder: PathBuf,
    /// The user did not choose the path, or does not expect it to be the one that they chose.
    announces_path: bool,
}

fn version_of(path: &Path) -> Version {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.mtime(), file.mtime_nsec()))
}

/// `job.hloprof` becomes `job.3.hloprof`.
fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!(".{tag}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// `job.0.hloprof` becomes `job-earlier3.0.hloprof`, which a merge of `job.*.hloprof` leaves out.
fn earlier(path: &Path, number: u32) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    path.with_file_name(format!("{first}{EARLIER}{number}{rest}"))
}

/// Gives the file a second name, so that `path` never lacks a profile.
fn keep_as_earlier(path: &Path) -> io::Result<()> {
    let mut names = (1..).map(|number| earlier(path, number));
    let kept = names.find(|name| name.symlink_metadata().is_err()).ok_or(ErrorKind::AlreadyExists)?;
    fs::hard_link(fs::canonicalize(path)?, &kept).or_else(|_| fs::copy(path, &kept).map(drop))?;
    say("note", &format!("the profile that was in {} is now in {}", path.display(), kept.display()));
    Ok(())
}

/// Another process has kept a save of this one's, which now has a newer one.
fn remove_earlier(beside: &Path, outdated: Version) {
    let files = beside.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let kept = files.filter(|file| file.file_name().to_string_lossy().contains(EARLIER));
    for path in kept.map(|file| file.path()).filter(|path| version_of(path) == outdated) {
        let _ = fs::remove_file(path);
    }
}

impl Destination {
    pub fn new(path: Option<PathBuf>, stream: Option<File>, shows_all: bool, announces_path: bool) -> Self {
        Self {
            last_seen: path.as_deref().and_then(version_of),
            last_written: None,
            is_shared: std::env::var_os("HLOPROF").is_some_and(|mode| !mode.is_empty() && mode != "0"),
            is_rank: false,
            job_age,
            path,
            stream,
            shows_all,
            is_brief: false,
            first_folder: std::env::current_dir().unwrap_or_default(),
            announces_path,
        }
    }

    /// Whether a pipe gets the first screen too.
    pub fn brief(self, is_brief: bool) -> Self {
        Self { is_brief, ..self }
    }

    /// A pipe or a device can be written only once.
    fn file(&self) -> Option<&Path> {
        self.path
            .as_deref()
            .filter(|path| !files::is_standard_stream(path) && (path.is_file() || !path.exists()))
    }

    pub fn can_save_often(&self) -> bool {
        self.file().is_some()
    }

    /// Each process of a job gets a file of its own, and then only the first prints a table.
    pub fn set_process(&mut self, index: u32) {
        if let Some(path) = self.file().map(|path| tagged(path, &index.to_string())) {
            (self.last_seen, self.path) = (version_of(&path), Some(path));
            (self.is_rank, self.announces_path) = (true, true);
        }
        if index > 0 && self.can_save_often() {
            self.stream = None;
        }
    }

    /// Whether the file that this process found at its start may be the profile of another of its job.
    fn must_keep(&self, path: &Path, claim: &NamedTempFile) -> bool {
        let Ok(file) = fs::metadata(path) else { return false };
        if !(self.is_shared || self.is_rank) || self.last_seen == self.last_written || file.len() == 0 {
            return false;
        }
        // No run is meant to replace `HOST-PID.hloprof`, but process ids are used again.
        let has_own_id = path.to_string_lossy().contains(&format!("-{}.", std::process::id()));
        let job_age = if has_own_id { job_age::UNKNOWN } else { (self.job_age)(self.is_rank) };
        // The claim's time is by the file's clock, which on NFS is not this host's.
        let now = claim.as_file().metadata().and_then(|claim| claim.modified());
        let age = now.ok().zip(file.modified().ok()).and_then(|(now, then)| now.duration_since(then).ok());
        age.is_none_or(|age| age <= job_age)
    }

    /// False if the file must stay as it is.
    fn make_room(&self, path: &Path, claim: &NamedTempFile) -> bool {
        let is_as_seen = self.last_seen.is_some() && version_of(path) == self.last_seen;
        !path.exists() || (is_as_seen && (!self.must_keep(path, claim) || keep_as_earlier(path).is_ok()))
    }

    /// Other processes may have been started with the same options. If one has written the file since this
    /// one started, or is writing it, this one takes another name. The claim is a file, as locks do not
    /// hold on every NFS.
    fn claim(&mut self) -> Option<NamedTempFile> {
        let wanted = self.file()?.to_owned();
        for attempt in 1.. {
            let path = self.path.as_deref()?;
            let mut claim = Builder::new();
            let claim =
                claim.prefix(path.file_name()?).suffix(".writing").rand_bytes(0).tempfile_in(path.parent()?);
            match claim {
                Ok(claim) if self.make_room(path, &claim) => return Some(claim),
                // The write itself will fail, and say why.
                Err(error) if error.kind() != ErrorKind::AlreadyExists => break,
                _ => {}
            }
            let repeat = if attempt > 1 { format!("-{attempt}") } else { String::new() };
            self.path = Some(tagged(&wanted, &format!("pid{}{repeat}", std::process::id())));
            (self.last_seen, self.announces_path) = (None, true);
        }
        None
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let _claim = self.claim();
        let Some(path) = self.path.as_deref() else { return Ok(()) };
        files::write(path, bytes)?;
        if self.last_written.is_some() && self.last_written != self.last_seen {
            remove_earlier(path, self.last_written);
        }
        self.last_written = version_of(path);
        self.last_seen = self.last_written;
        Ok(())
    }

    pub fn save(&mut self, profile: &Profile) -> Result<(), Error> {
        if self.path.as_deref().is_none_or(files::is_standard_stream) {
            return Ok(());
        }
        self.write(&profile.to_bytes())
    }

    /// One screen leaves much out, so it needs a file to point to. Without one, all is printed.
    fn table(&self, profile: &Profile, is_saved: bool) -> String {
        let screen = self.stream.as_ref().map(screen_of).unwrap_or_default();
        let view = View { all: self.shows_all, screen, ..View::default() };
        let temporary = || {
            files::kept_temporary(".hloprof")
                .ok()
                .filter(|path| files::write(path, &profile.to_bytes()).is_ok())
        };
        let brief = || {
            let file = self.file().filter(|_| is_saved).map(Path::to_owned).or_else(temporary)?;
            let file = file.strip_prefix(&self.first_folder).unwrap_or(&file).to_string_lossy();
            hloprof_report::brief(profile, &view, &command_with([&*file])).ok()
        };
        let is_brief = (self.is_brief || screen.is_terminal()) && !self.shows_all;
        let is_wanted = is_brief && self.stream.is_some() && !profile.modules.is_empty();
        is_wanted.then(brief).flatten().unwrap_or_else(|| hloprof_report::table(profile, &view))
    }

    /// The table is printed even if the file cannot be written.
    pub fn deliver(&mut self, profile: &Profile) -> Result<(), Error> {
        let saved = self.save(profile);
        let shown = match &self.path {
            Some(path) if files::is_standard_stream(path) => profile.to_bytes(),
            _ => self.table(profile, saved.is_ok()).into_bytes(),
        };
        let printed = self.stream.as_ref().map_or(Ok(()), |mut stream| stream.write_all(&shown));
        if let Some(path) = self.file().filter(|_| self.announces_path && saved.is_ok()) {
            say("note", &format!("the profile is in {}", path.display()));
        }
        saved?;
        match printed {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::Failed(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use tempfile::{TempDir, tempdir};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// A process under `HLOPROF`, in a job that is a minute old.
    fn start(folder: &TempDir, name: &str) -> Destination {
        let plain = Destination::new(Some(folder.path().join(name)), None, false, false);
        Destination { is_shared: true, job_age: |_| MINUTE, ..plain }
    }

    fn leave_from_an_earlier_job(folder: &TempDir, name: &str) {
        let mut file = File::create(folder.path().join(name)).unwrap();
        file.write_all(b"old").unwrap();
        file.set_modified(SystemTime::now() - 2 * MINUTE).unwrap();
    }

    /// Each file as `name=content`, with `N` for the process id.
    fn listing(folder: &TempDir) -> String {
        let entry = |file: io::Result<fs::DirEntry>| {
            let file = file.unwrap();
            let name = file.file_name().to_string_lossy().replace(&std::process::id().to_string(), "N");
            format!("{name}={}", fs::read_to_string(file.path()).unwrap())
        };
        let mut entries: Vec<_> = folder.path().read_dir().unwrap().map(entry).collect();
        entries.sort();
        entries.join(" ")
    }

    #[test]
    fn children_in_turn_and_their_parent_replace_only_an_earlier_job() {
        let folder = tempdir().unwrap();
        leave_from_an_earlier_job(&folder, "j.p");
        let mut parent = start(&folder, "j.p");
        for content in [b"a", b"b", b"c"] {
            let mut child = start(&folder, "j.p");
            child.write(b"partial").unwrap();
            child.write(content).unwrap();
        }
        parent.write(b"parent").unwrap();
        assert_eq!(listing(&folder), "j-earlier1.p=a j-earlier2.p=b j.p=c j.pidN.p=parent");
    }

    #[test]
    fn a_parent_that_saves_before_and_after_its_child_has_one_file() {
        let folder = tempdir().unwrap();
        let mut parent = Destination { is_shared: false, ..start(&folder, "j.p") };
        parent.write(b"partial").unwrap();
        start(&folder, "j.p").write(b"child").unwrap();
        assert_eq!(listing(&folder), "j-earlier1.p=partial j.p=child");
        parent.write(b"parent").unwrap();
        assert_eq!(listing(&folder), "j.p=child j.pidN.p=parent");
    }

    #[test]
    fn a_command_on_its_own_replaces_the_file_but_a_restarted_rank_keeps_it() {
        let folder = tempdir().unwrap();
        for content in [b"a", b"b"] {
            let run = || Destination { is_shared: false, ..start(&folder, "j.p") };
            run().write(content).unwrap();
            let mut rank = run();
            rank.set_process(0);
            rank.write(content).unwrap();
        }
        assert_eq!(listing(&folder), "j-earlier1.0.p=a j.0.p=b j.p=b");
    }

    #[test]
    fn a_process_id_that_is_used_again_loses_nothing() {
        let (folder, default) = (tempdir().unwrap(), format!("host-{}.p", std::process::id()));
        leave_from_an_earlier_job(&folder, &default);
        start(&folder, &default).write(b"new").unwrap();
        for (mut at_once, content) in [b"a", b"b", b"c"].map(|content| (start(&folder, "j.p"), content)) {
            at_once.write(content).unwrap();
        }
        assert_eq!(listing(&folder), "host-N-earlier1.p=old host-N.p=new j.p=a j.pidN-2.p=c j.pidN.p=b");
    }

    #[test]
    fn a_link_stays_and_an_empty_file_is_not_kept() {
        let folder = tempdir().unwrap();
        File::create(folder.path().join("real")).unwrap();
        std::os::unix::fs::symlink("real", folder.path().join("j")).unwrap();
        start(&folder, "j").write(b"a").unwrap();
        start(&folder, "j").write(b"b").unwrap();
        assert_eq!(listing(&folder), "j-earlier1=a j=b real=b");
    }
}
