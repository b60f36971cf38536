//! How farm writes what belongs to a job: only its user can read that, from the moment that it is made.
//!
//! farm's own processes call [`make_new_files_private`]. Code that runs in a user's command or
//! program writes within a [`TemporaryFolder`], or to a [`Draft`].

mod private;
mod space;
mod temporary;

pub use self::private::{create_private_folder, make_new_files_private};
pub use self::space::free_bytes;
pub use self::temporary::{Draft, TemporaryFolder, is_temporary, remove_abandoned};
