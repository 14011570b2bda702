//! Lets the steps that wait for the same kind of thing share their calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use aws_sdk_ec2::types::Instance;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::error::Result;

/// Long enough for steps that started together to ask together.
const GATHERING_TIME: Duration = Duration::from_millis(20);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Watches {
    /// The names of the groups that still exist.
    pub groups: Watch<String>,
    pub instances: Watch<Instance>,
}

pub struct Watch<T> {
    next: RefCell<Rc<Look<T>>>,
    last_began: Cell<Option<Instant>>,
}

struct Look<T> {
    names: RefCell<Vec<String>>,
    seen: OnceCell<Result<Rc<[T]>>>,
}

impl<T> Look<T> {
    fn new() -> Rc<Self> {
        Rc::new(Self {
            names: RefCell::default(),
            seen: OnceCell::new(),
        })
    }
}

impl<T> Default for Watch<T> {
    fn default() -> Self {
        Self {
            next: RefCell::new(Look::new()),
            last_began: Cell::new(None),
        }
    }
}

impl<T> Watch<T> {
    /// What one `read` finds for this name and for those of the other steps. It begins after this call.
    pub async fn look(
        &self,
        name: &str,
        read: impl AsyncFnOnce(&[String]) -> Result<Vec<T>>,
    ) -> Result<Rc<[T]>> {
        let look = self.next.borrow().clone();
        look.names.borrow_mut().push(name.to_owned());
        let seen = look.seen.get_or_init(async || {
            let gathered = Instant::now() + GATHERING_TIME;
            let rested = self.last_began.get().map(|last| last + TIME_BETWEEN_LOOKS);
            tokio::time::sleep_until(gathered.max(rested.unwrap_or(gathered))).await;
            self.next.replace(Look::new());
            self.last_began.set(Some(Instant::now()));
            let names = look.names.borrow().clone();
            read(&names).await.map(Rc::from)
        });
        seen.await.clone()
    }
}
