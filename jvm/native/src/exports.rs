//! The functions of `org.fragmenta.Native`. No panic leaves them, and an error becomes an exception.

#![expect(
    unsafe_code,
    reason = "JNI finds functions by name, and gives a direct buffer as a pointer"
)]

use fragmenta::{Error, Result};
use jni::JNIEnv;
use jni::objects::{JByteArray, JByteBuffer, JClass};
use jni::sys::{jboolean, jint, jlong};

use crate::call::{Call, without_panic};
use crate::{handles, request};

/// Runs `work`. If it fails, this throws, and returns a value that Java never sees.
fn throwing<'a, T: Default>(
    mut env: JNIEnv<'a>,
    work: impl FnOnce(&mut JNIEnv<'a>) -> Result<T>,
) -> T {
    without_panic(|| work(&mut env)).unwrap_or_else(|error| {
        // A JNI function that failed may have thrown already, as it does when the heap is full.
        if !env.exception_check().unwrap_or(true) {
            let class = format!("org/fragmenta/{}Exception", kind_of(&error));
            env.throw_new(class, error.to_string()).unwrap_or_default();
        }
        T::default()
    })
}

fn kind_of(error: &Error) -> &'static str {
    match error {
        Error::InvalidInput { .. } | Error::Forbidden { .. } => "InvalidInput",
        Error::Constraint { .. } => "Constraint",
        Error::NotFound { .. } => "NotFound",
        Error::AlreadyExists { .. } => "AlreadyExists",
        Error::Conflict { .. } => "Conflict",
        Error::Corrupt { .. } => "Corrupt",
        Error::Unsupported { .. } => "Unsupported",
        Error::Io(_) => "Storage",
        Error::UnknownOutcome { .. } => "UnknownOutcome",
        Error::Unindexed { .. } => "Unindexed",
        Error::MemoryLimit { .. } => "MemoryLimit",
        Error::Cancelled => "Cancelled",
        _ => "Internal",
    }
}

/// Runs `work` on the memory of a direct buffer.
fn with_memory<T>(
    env: &JNIEnv<'_>,
    buffer: &JByteBuffer<'_>,
    work: impl FnOnce(&mut [u8]) -> Result<T>,
) -> Result<T> {
    let start = env.get_direct_buffer_address(buffer).map_err(Error::invalid)?;
    let len = env.get_direct_buffer_capacity(buffer).map_err(Error::invalid)?;
    // SAFETY: JNI gives the address and the size of the buffer's memory, and the address is not null. The thread that
    // passed the buffer owns it, and waits in this call. The slice does not outlive the call.
    work(unsafe { std::slice::from_raw_parts_mut(start, len) })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_start(
    env: JNIEnv<'_>,
    _: JClass<'_>,
    json: JByteArray<'_>,
) -> jlong {
    throwing(env, |env| {
        let json = env.convert_byte_array(&json).map_err(Error::invalid)?;
        let request = serde_json::from_slice(&json).map_err(Error::invalid)?;
        Call::start(move |port| request::answer(request, port)).map(handles::open)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_receive<'a>(
    env: JNIEnv<'a>,
    _: JClass<'a>,
    call: jlong,
) -> JByteArray<'a> {
    throwing(env, |env| match handles::get::<Call>(call)?.receive()? {
        Some(json) => {
            env.byte_array_from_slice(json.to_string().as_bytes()).map_err(Error::internal)
        }
        None => Ok(JByteArray::default()),
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_read(
    env: JNIEnv<'_>,
    _: JClass<'_>,
    call: jlong,
    buffer: JByteBuffer<'_>,
) -> jint {
    throwing(env, |env| {
        let call = handles::get::<Call>(call)?;
        Ok(with_memory(env, &buffer, |memory| call.read(memory))?.map_or(-1, |count| count as jint))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_writeBuffer(
    env: JNIEnv<'_>,
    _: JClass<'_>,
    call: jlong,
    buffer: JByteBuffer<'_>,
) -> jboolean {
    throwing(env, |env| {
        let bytes = with_memory(env, &buffer, |memory| Ok(memory.to_vec()))?;
        Ok(handles::get::<Call>(call)?.write(bytes).into())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_write(
    env: JNIEnv<'_>,
    _: JClass<'_>,
    call: jlong,
    bytes: JByteArray<'_>,
) -> jboolean {
    throwing(env, |env| {
        let bytes = env.convert_byte_array(&bytes).map_err(Error::invalid)?;
        Ok(handles::get::<Call>(call)?.write(bytes).into())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_cancel(env: JNIEnv<'_>, _: JClass<'_>, call: jlong) {
    throwing(env, |_| handles::get::<Call>(call).map(|call| call.cancel()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_fragmenta_Native_close(env: JNIEnv<'_>, _: JClass<'_>, handle: jlong) {
    throwing(env, |_| {
        let object = handles::close(handle);
        object.iter().filter_map(|object| object.downcast_ref()).for_each(Call::end);
        Ok(())
    })
}
