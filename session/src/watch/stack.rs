//! Tells from a Python stack what the job is doing, and at which of the user's lines.

use hloprof_instrument::library_of;
use hloprof_profile::Activity;

const READS: [&str; 6] = ["_value", "_item", "tolist", "__array__", "device_get", "copy_to_host_async"];
const WAITS: [&str; 2] = ["block_until_ready", "effects_barrier"];
const UPLOADS: [&str; 5] =
    ["device_put", "asarray", "array", "make_array_from_callback", "make_array_from_process_local_data"];
/// Under any call that is given a NumPy array. hloprof wraps it.
const PUT: &str = "batched_device_put";
const TRANSFORMS: [&str; 3] =
    ["interpreters/ad.py", "interpreters/batching.py", "interpreters/partial_eval.py"];
/// Files of JAX's that run no op.
const HELPERS: [&str; 5] = ["/tree_util.py", "/tree.py", "/profiler.py", "/traceback_util.py", "/util.py"];

/// Each ends with a slash.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Folders {
    pub jax: String,
    pub hloprof: String,
    pub standard_library: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Author {
    User,
    Jax,
    Hloprof,
    /// Python's own modules, and those that stand between a user and JAX.
    Library,
    /// Any other that is installed. It may be the user's.
    Package,
}

/// A Python function.
#[derive(Clone, Debug)]
pub struct Code {
    pub file: String,
    pub name: String,
    author: Author,
}

impl Code {
    pub fn new(file: String, name: String, folders: &Folders) -> Self {
        let is_generated = file.starts_with("<frozen") || (file == "<string>" && name.starts_with("__"));
        let author = match library_of(&file) {
            _ if file.starts_with(&folders.jax) => Author::Jax,
            _ if file.starts_with(&folders.hloprof) && name != PUT => Author::Hloprof,
            _ if file.starts_with(&folders.hloprof) => Author::Jax,
            // Its `fit` is the whole job.
            Some("keras") => Author::Package,
            Some(_) => Author::Library,
            None if file.contains("-packages/") => Author::Package,
            None if is_generated || file.starts_with(&folders.standard_library) => Author::Library,
            None => Author::User,
        };
        Self { file, name, author }
    }

    fn is_in(&self, files: &[&str]) -> bool {
        files.iter().any(|file| self.file.ends_with(file))
    }

    /// No frame outside it matters.
    pub fn ends_the_walk(&self) -> bool {
        self.author == Author::User || (self.author == Author::Hloprof && self.file.ends_with("/_script.py"))
    }

    /// Its `self` is the array that is being read.
    pub fn reads(&self) -> bool {
        self.author == Author::Jax && self.name == READS[0]
    }
}

/// Of a stack whose innermost frame is first: the one with the user's line.
pub fn users_frame(stack: &[&Code]) -> Option<usize> {
    [Author::User, Author::Package].iter().find_map(|author| stack.iter().position(|it| it.author == *author))
}

/// What is known of an expression of the user's. A call on JAX's fast path leaves no frame to tell by.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Role {
    pub activity: Option<Activity>,
    /// It has been seen to send a large array to a device.
    pub uploads: bool,
    pub callee: Option<Callee>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Callee {
    UsersProgram,
    /// Such as an un-jitted optimizer, whose few jitted helpers do not make it a call.
    LibraryOfOps,
}

impl Role {
    pub fn of_text(expression: &str) -> Self {
        let callee =
            expression.split('(').next().unwrap_or_default().rsplit([' ', '=']).next().unwrap_or_default();
        let is_op = ["jnp.", "lax.", "jax.numpy.", "jax.lax.", "jax.nn.", "jax.random."]
            .iter()
            .any(|it| callee.starts_with(it));
        let activity = match expression.ends_with(".block_until_ready()") {
            true => Some(Activity::Wait),
            false => is_op.then_some(Activity::Eager),
        };
        Self { activity, ..Self::default() }
    }

    pub fn note_call(&mut self) {
        if self.callee != Some(Callee::LibraryOfOps) {
            self.callee = Some(Callee::UsersProgram);
            self.activity = self.activity.filter(|&it| it == Activity::Wait).or(Some(Activity::Call));
        }
    }

    pub fn note_frames(&mut self, inner: &[&Code]) {
        if runs_ops_in_a_library(inner) {
            (self.activity, self.callee) = (Some(Activity::Eager), Some(Callee::LibraryOfOps));
        }
    }
}

pub(super) fn may_read(expression: &str) -> bool {
    ["np.asarray(", "np.array(", "numpy.asarray(", "numpy.array("].iter().any(|it| expression.contains(it))
}

/// While a function is traced, `jit`'s frames stand outside the library's ops.
fn runs_ops_in_a_library(inner: &[&Code]) -> bool {
    let is_op = |it: &Code| ["/numpy/", "/lax/"].iter().any(|folder| it.file.contains(folder));
    let outermost = inner.iter().rposition(|it| it.author == Author::Jax && !it.is_in(&HELPERS));
    outermost.is_some_and(|at| {
        is_op(inner[at]) && inner[at..].iter().any(|it| library_of(&it.file).is_some_and(|it| it != "jax"))
    })
}

/// `inner` are the frames inside the user's, the innermost first. `is_routed`: hloprof keeps some calls
/// off JAX's fast path.
pub(super) fn activity(inner: &[&Code], role: Role, is_routed: bool) -> Activity {
    let has = |author| inner.iter().any(|it| it.author == author);
    let jaxs = || inner.iter().filter(|it| it.author == Author::Jax);
    let calls = |names: &[&str]| jaxs().any(|it| names.contains(&it.name.as_str()));
    let is_launch = inner
        .first()
        .is_some_and(|it| it.name == "execute_sharded" || it.is_in(&["/pxla.py"]) && it.name == "__call__");
    let is_bare = inner.iter().all(|it| matches!(it.author, Author::Jax | Author::Hloprof));
    let is_call = role.callee == Some(Callee::UsersProgram) && !has(Author::Package);
    let of_a_call = if role.uploads && is_bare { Activity::Upload } else { Activity::Call };
    match role.activity {
        _ if calls(&READS) => Activity::Read,
        _ if calls(&WAITS) => {
            if has(Author::Hloprof) {
                Activity::Own
            } else {
                Activity::Wait
            }
        }
        _ if jaxs().next_back().is_some_and(|it| UPLOADS.contains(&it.name.as_str())) => Activity::Upload,
        _ if role.uploads && calls(&[PUT]) => Activity::Upload,
        _ if jaxs().any(|it| it.is_in(&TRANSFORMS)) => Activity::Eager,
        _ if !is_launch && (has(Author::Hloprof) || (is_routed && calls(&["cache_miss"]))) => Activity::Own,
        Some(known) if is_call && (known == Activity::Call || has(Author::Jax)) => of_a_call,
        _ if jaxs().any(|it| it.is_in(&["/stages.py"])) => of_a_call,
        _ if jaxs().any(|it| !it.is_in(&HELPERS)) => Activity::Eager,
        Some(activity) if !has(Author::Package) => activity,
        _ => Activity::Host,
    }
}

#[cfg(test)]
mod tests {
    use super::{Activity, Code, Folders, Role, activity, users_frame};

    fn stack(frames: &[&str]) -> Vec<Code> {
        let [jax, hloprof, standard_library] =
            ["/py/site-packages/jax/", "/src/hloprof/", "/py/"].map(String::from);
        let folders = Folders { jax, hloprof, standard_library };
        let code = |(file, name): (&str, &str)| {
            Code::new(file.replace('~', "/py/site-packages/"), name.into(), &folders)
        };
        frames.iter().map(|it| code(it.split_once(' ').unwrap())).collect()
    }

    #[test]
    fn the_users_line_is_outside_every_package_unless_all_are_in_one() {
        let line = |frames| users_frame(&stack(frames).iter().collect::<Vec<_>>());
        assert_eq!(line(&["/py/queue.py get", "~torch/loader.py __next__", "/job.py <module>"]), Some(2));
        assert_eq!(line(&["~optax/base.py update", "~trainer/loop.py main", "/py/runpy.py run"]), Some(1));
        assert_eq!(line(&["<string> __init__", "<string> <module>"]), Some(1));
    }

    #[test]
    fn frames_and_roles_tell_the_activity() {
        use Activity::{Call, Eager, Host, Own, Read, Upload, Wait};
        let called = |mut role: Role| {
            role.note_call();
            role
        };
        let (call, none) = (called(Role::default()), Role::default());
        let cases: [(&[&str], _, _); 15] = [
            (&[], none, Host),
            (&["~jax/_src/tree_util.py tree_map"], none, Host),
            (&["~jax/_src/array.py _value", "~jax/_src/array.py __float__"], none, Read),
            (&[], Role::of_text("step(x).block_until_ready()"), Wait),
            (&["~jax/_src/pjit.py f"], called(Role::of_text("f(x).block_until_ready()")), Call),
            (&["~jax/_src/core.py check", "~jax/_src/numpy/array_methods.py _item"], none, Read),
            (&[], Role::of_text("y = jnp.tanh(x)"), Eager),
            (&[], Role::of_text("load(jnp.float32)"), Host),
            (&["~jax/_src/numpy/array_methods.py deferring_binary_op"], none, Eager),
            (&["~flax/nnx/graph.py flatten"], call, Call),
            (&["~torch/loader.py __next__", "~trainer/loop.py fit"], call, Host),
            (&[], Role { uploads: true, ..call }, Upload),
            (&["~jax/_src/pjit.py _infer_params", "~jax/_src/pjit.py cache_miss"], call, Own),
            (&["/src/hloprof/launching.py execute_sharded", "~jax/_src/pjit.py cache_miss"], call, Call),
            (&["~jax/_src/pjit.py cache_miss", "~jax/_src/interpreters/ad.py backward_pass"], call, Eager),
        ];
        for (frames, role, expected) in cases {
            assert_eq!(
                activity(&stack(frames).iter().collect::<Vec<_>>(), role, true),
                expected,
                "{frames:?}"
            );
        }
    }
}
