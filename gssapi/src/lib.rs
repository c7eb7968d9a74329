//! The client's side of Kerberos, through the system's GSSAPI library. This is weir's only `unsafe` code.

#![warn(missing_docs)]

mod ffi;

use std::ffi::CString;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use self::ffi::{Buffer, Functions, Handle, KeyValueSet, LIBRARY, Oid, OidSet};

/// Of a major status.
const ERROR_BITS: u32 = 0xffff_0000;
const CONTINUE_NEEDED: u32 = 1;
/// Mutual authentication, the detection of replays and reordering, privacy and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const INITIATE: i32 = 1;

/// Held while a ticket is got, since two threads that fill one cache at once empty it under each other.
static TICKETS: Mutex<()> = Mutex::new(());

/// What the library says of a failure.
#[derive(Debug)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl Functions {
    /// Copies a buffer that the library has filled, and frees it.
    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has allocated `length` bytes there, and they are not used after their release.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    /// Makes a call that sets a minor status and gives a major one.
    fn check(&self, call: impl FnOnce(&mut u32) -> u32) -> Result<u32, Error> {
        let mut minor = 0;
        let major = call(&mut minor);
        if major & ERROR_BITS == 0 {
            return Ok(major);
        }
        // The minor status is Kerberos's own, and says more.
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let mut text = Buffer::EMPTY;
        // SAFETY: every pointer is to a local, or null where that is allowed.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        Err(Error(String::from_utf8_lossy(&self.take(text)).into()))
    }

    fn name(&'static self, text: &str, kind: &Oid) -> Result<Name, Error> {
        let mut name = Name(self, null_mut());
        // SAFETY: the buffer lies over `text`, which the library copies.
        self.check(|minor| unsafe { (self.gss_import_name)(minor, &Buffer::of(text.as_bytes()), kind, &mut name.1) })?;
        Ok(name)
    }
}

struct Name(&'static Functions, Handle);

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is null or this value's own.
        unsafe { (self.0.gss_release_name)(&mut 0, &mut self.1) };
    }
}

/// Someone who logs in.
pub struct Client {
    library: &'static Functions,
    /// The principal, the keytab's path and the name of a cache in memory. `None` uses the user's ticket cache.
    keytab: Option<(String, CString, CString)>,
}

impl Client {
    /// Takes a principal and its keytab, or else uses the ticket cache. Fails if the library cannot be loaded.
    pub fn new(keytab: Option<(&str, &Path)>) -> Result<Self, Error> {
        let library = LIBRARY.as_ref().map_err(|cause| Error(cause.clone()))?;
        let Some((principal, path)) = keytab else { return Ok(Self { library, keytab: None }) };
        let text = |text: String| CString::new(text).map_err(|error| Error(error.to_string()));
        let file = text(format!("FILE:{}", path.display()))?;
        let cache = text(format!("MEMORY:weir {principal} {}", path.display()))?;
        Ok(Self { library, keytab: Some((principal.into(), file, cache)) })
    }

    /// Begins a login to the principal `service/host`. With a keytab, it gets a new ticket when that is due.
    pub fn context(&self, service: &str, host: &str) -> Result<Context, Error> {
        let library = self.library;
        let server = library.name(&format!("{service}@{host}"), &Oid::HOST_BASED_SERVICE)?;
        let mut context =
            Context { library, server, credential: null_mut(), handle: null_mut(), is_established: false };
        let Some((principal, file, cache)) = &self.keytab else { return Ok(context) };
        let name = library.name(principal, &Oid::PRINCIPAL)?;
        let elements = [[c"client_keytab".as_ptr(), file.as_ptr()], [c"ccache".as_ptr(), cache.as_ptr()]];
        let store = KeyValueSet { count: 2, elements: elements.as_ptr() };
        let kerberos = Oid::KERBEROS;
        let mechanisms = OidSet { count: 1, elements: &kerberos };
        let _alone = TICKETS.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: all that the arguments point to outlives the call. The context releases the credential.
        library.check(|minor| unsafe {
            let credential = &mut context.credential;
            (library.gss_acquire_cred_from)(
                minor,
                name.1,
                0,
                &mechanisms,
                INITIATE,
                &store,
                credential,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(context)
    }
}

/// One login to one server, and then the keys that protect its messages.
pub struct Context {
    library: &'static Functions,
    server: Name,
    credential: Handle,
    handle: Handle,
    is_established: bool,
}

// SAFETY: the handles are its own, and the library lets any thread use them, one at a time.
unsafe impl Send for Context {}

impl Context {
    /// Whether both sides have proved who they are.
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// Takes the server's last token, which is empty at first, and gives the next one to send.
    pub fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, Error> {
        let (library, input, mut output) = (self.library, Buffer::of(token), Buffer::EMPTY);
        let _alone = TICKETS.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the handles are null or this value's own, and the input lies over `token`.
        let status = library.check(|minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                self.credential,
                &mut self.handle,
                self.server.1,
                &Oid::KERBEROS,
                FLAGS,
                0,
                null_mut(),
                &input,
                null_mut(),
                &mut output,
                null_mut(),
                null_mut(),
            )
        });
        let next = library.take(output);
        self.is_established = status? & CONTINUE_NEEDED == 0;
        Ok(next)
    }

    /// Signs a message, and encrypts it too if that is asked for.
    pub fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, Error> {
        let (library, input, mut output) = (self.library, Buffer::of(message), Buffer::EMPTY);
        // SAFETY: the handle is null or this value's own, and the input lies over `message`.
        library.check(|minor| unsafe {
            (library.gss_wrap)(minor, self.handle, encrypts.into(), 0, &input, null_mut(), &mut output)
        })?;
        Ok(library.take(output))
    }

    /// Checks a message of the server's, and gives what it holds. One that is repeated or out of order fails.
    pub fn unwrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let (library, input, mut output) = (self.library, Buffer::of(message), Buffer::EMPTY);
        // SAFETY: the handle is null or this value's own, and the input lies over `message`.
        let status = library.check(|minor| unsafe {
            (library.gss_unwrap)(minor, self.handle, &input, &mut output, null_mut(), null_mut())
        })?;
        let plain = library.take(output);
        if status == 0 { Ok(plain) } else { Err(Error("a message came twice or out of order".into())) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle is null or this value's own, and is not used again.
        unsafe {
            if !self.handle.is_null() {
                (self.library.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut());
            }
            if !self.credential.is_null() {
                (self.library.gss_release_cred)(&mut 0, &mut self.credential);
            }
        }
    }
}
