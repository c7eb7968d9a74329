//! The few functions of MIT's `libgssapi_krb5` that a client needs, as `gssapi.h` and `gssapi_ext.h` declare them.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

const FILE: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };

/// A name, a credential or a context. Null stands for none.
pub type Handle = *mut c_void;

/// `gss_buffer_desc`.
#[repr(C)]
pub struct Buffer {
    pub length: usize,
    pub value: *const u8,
}

impl Buffer {
    pub const EMPTY: Self = Self { length: 0, value: ptr::null() };

    /// It must not outlive `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

/// `gss_OID_desc`.
#[repr(C)]
pub struct Oid {
    length: u32,
    elements: *const u8,
}

impl Oid {
    /// 1.2.840.113554.1.2.2
    pub const KERBEROS: Self = Self::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
    /// A name such as `weir@EXAMPLE.COM`.
    pub const PRINCIPAL: Self = Self::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
    /// A name such as `hbase@host`.
    pub const HOST_BASED_SERVICE: Self = Self::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

    const fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

/// `gss_OID_set_desc`.
#[repr(C)]
pub struct OidSet {
    pub count: usize,
    pub elements: *const Oid,
}

/// `gss_key_value_set_desc`, whose elements are each a key and a value.
#[repr(C)]
pub struct KeyValueSet {
    pub count: u32,
    pub elements: *const [*const c_char; 2],
}

/// Each function takes a place for its minor status first, and gives its major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the library sets up only its own state as it loads. The types are those of its headers, and it
            // stays loaded for as long as the functions are kept.
            unsafe {
                let library = Library::new(FILE)?;
                Ok(Functions { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const KeyValueSet, *mut Handle, *mut Handle, *mut u32);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut Handle, *mut Buffer, *mut u32, *mut u32
    );
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
}

/// Loaded at its first use, so that neither a build nor a run without Kerberos needs the library.
pub static LIBRARY: LazyLock<Result<Functions, String>> =
    LazyLock::new(|| load().map_err(|error| format!("cannot load {FILE}: {error}")));
