//! The `DRM_IOCTL_SYNCOBJ_*` requests.

use std::time::Duration;

use crate::errno::{Errno, Result, refuse};
use crate::host::client::{Pointer, Request, structures};
use crate::host::os;
use crate::node::Node;
use crate::sync_objects::{SyncObject, SyncObjects};

structures! {
    struct Create { handle: u32, flags: u32 }
    struct Handles { handles: Pointer, count: u32, padding: u32 }
    struct Points { handles: Pointer, points: Pointer, count: u32, flags: u32 }
    /// The last field is only a hint.
    struct Terms { timeout: i64, count: u32, flags: u32, first_signalled: u32, padding: u32, deadline: u64 }
    struct Wait { handles: Pointer, terms: Terms }
    struct TimelineWait { handles: Pointer, points: Pointer, terms: Terms }
    struct Transfer { from: u32, to: u32, from_point: u64, to_point: u64, flags: u32, padding: u32 }
}

const WAIT_ALL: u32 = 1 << 0;
const WAIT_FOR_SUBMIT: u32 = 1 << 1;
const WAIT_AVAILABLE: u32 = 1 << 2;
const WAIT_DEADLINE: u32 = 1 << 3;
/// How long Linux lets a transfer wait for its fence.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn answer(objects: &SyncObjects, node: Node, request: Request) -> Result<()> {
    let find_all = |handles: Pointer, count| -> Result<Vec<SyncObject>> {
        handles.read_array(count)?.into_iter().map(|handle| objects.find(node, handle)).collect()
    };
    let find_some =
        |handles, count, is_valid: bool| require(is_valid && count != 0).and_then(|()| find_all(handles, count));
    match request.number() {
        0xbf => request.handle("SYNCOBJ_CREATE", |create: &mut Create| {
            require(create.flags <= 1).map(|()| create.handle = objects.create(node, create.flags == 1))
        }),
        0xc0 => request.handle("SYNCOBJ_DESTROY", |&mut [handle, padding]: &mut [u32; 2]| {
            require(padding == 0).and_then(|()| objects.destroy(node, handle))
        }),
        0xc3 => request.handle("SYNCOBJ_WAIT", |Wait { handles, terms }| {
            let points = find_all(*handles, terms.count)?.into_iter().map(|object| (object, 0));
            require(terms.flags & WAIT_AVAILABLE == 0).and_then(|()| wait(objects, points.collect(), terms))
        }),
        0xc4 => request.handle("SYNCOBJ_RESET", |&mut Handles { handles, count, padding }| {
            find_some(handles, count, padding == 0).map(|all| all.iter().for_each(|object| objects.reset(object)))
        }),
        0xc5 => request.handle("SYNCOBJ_SIGNAL", |&mut Handles { handles, count, padding }| {
            find_some(handles, count, padding == 0)
                .map(|all| all.iter().for_each(|object| objects.signal(object, None)))
        }),
        0xca => request.handle("SYNCOBJ_TIMELINE_WAIT", |TimelineWait { handles, points, terms }| {
            wait(objects, with_points(find_all(*handles, terms.count)?, *points)?, terms)
        }),
        // Its one flag asks for the last point that was submitted, which is also the last that has been reached.
        0xcb => request.handle("SYNCOBJ_QUERY", |&mut Points { handles, points, count, flags }| {
            let all = find_some(handles, count, flags <= 1)?;
            points.write_array(&Vec::from_iter(all.iter().map(|object| object.point().unwrap_or(0))))
        }),
        0xcc => request.handle("SYNCOBJ_TRANSFER", |transfer: &mut Transfer| {
            require(transfer.padding == 0 && transfer.flags & !WAIT_FOR_SUBMIT == 0)?;
            let (from, to) = (objects.find(node, transfer.from)?, objects.find(node, transfer.to)?);
            require(transfer.flags != 0 || from.has_reached(transfer.from_point))?;
            objects.wait(&[(from, transfer.from_point)], true, TRANSFER_PATIENCE)?;
            objects.signal(&to, Some(transfer.to_point).filter(|&point| point != 0));
            Ok(())
        }),
        0xcd => request.handle("SYNCOBJ_TIMELINE_SIGNAL", |&mut Points { handles, points, count, flags }| {
            for (object, point) in with_points(find_some(handles, count, flags == 0)?, points)? {
                objects.signal(&object, Some(point));
            }
            Ok(())
        }),
        number => {
            request.reject(refuse(format_args!("a descriptor for a sync object (the DRM request {number:#04x})")))
        }
    }
}

fn require(is_valid: bool) -> Result<()> {
    is_valid.then_some(()).ok_or(Errno::INVALID)
}

/// With no list, each point is 0.
fn with_points(objects: Vec<SyncObject>, list: Pointer) -> Result<Vec<(SyncObject, u64)>> {
    let points = if list.is_null() { vec![0; objects.len()] } else { list.read_array(objects.len() as u32)? };
    Ok(objects.into_iter().zip(points).collect())
}

fn wait(objects: &SyncObjects, points: Vec<(SyncObject, u64)>, terms: &mut Terms) -> Result<()> {
    require(terms.flags & !(WAIT_ALL | WAIT_FOR_SUBMIT | WAIT_AVAILABLE | WAIT_DEADLINE) == 0)?;
    let is_patient = terms.flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0;
    require(is_patient || points.iter().all(|(object, point)| object.has_reached(*point)))?;
    if !points.is_empty() {
        let left = (terms.timeout.max(0) as u64).saturating_sub(os::monotonic_nanoseconds());
        terms.first_signalled = objects.wait(&points, terms.flags & WAIT_ALL != 0, Duration::from_nanos(left))?;
    }
    Ok(())
}
