//! What a row of the [table of endpoints](super::endpoints) is made of.

use std::borrow::Cow;
use std::marker::PhantomData;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa::openapi::path::Parameter;
use utoipa::openapi::{RefOr, Schema};

use super::Empty;
use super::parameters::Query;
use crate::model::ids::RegistryId;
use crate::model::listing::{Listing, Page};
use crate::model::secret::Secret;
use crate::model::signature::Statement;
use crate::model::user::Role;

/// An endpoint without its types: all that the router and the API's description need.
pub struct Route {
    /// The name of the row.
    pub name: &'static str,
    pub summary: &'static str,
    pub method: Verb,
    pub path: &'static str,
    pub access: Access,
    pub signing: Signing,
    /// The member of the body that holds `signature`, if the body itself does not.
    pub signature_in: Option<&'static str>,
    pub content_type: &'static str,
    pub shapes: fn() -> Shapes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Post,
    /// A POST whose body, if it has one, is not read.
    BarePost,
}

/// Who is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anybody, under any Host: a load balancer probes by whatever name it has.
    Probe,
    Public,
    /// Anybody, from an address that has not failed to log in too often.
    Login,
    /// Anybody with a person's token. What they are shown may still depend on their roles.
    Person,
    /// A person with one of these roles.
    Roles(&'static [Role]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signing {
    None,
    Required,
    /// Some requests need no signature, such as one that only takes authority away.
    Sometimes,
}

/// An endpoint with the types of the id in its path, its query or body, and its answer.
pub struct Endpoint<Id, In, Out, Signs> {
    pub route: Route,
    pub signs: Signs,
    types: PhantomData<fn(Id, In) -> Out>,
}

pub type Get<Id, Query, Out> = Endpoint<Id, Query, Out, InQuery>;
pub type List<Item, Filter = ()> = Get<(), (Listing, Filter), Page<Item>>;
pub type Post<Id, Body, Out> = Endpoint<Id, Body, Out, Unsigned>;
pub type SignedPost<Id, Body, Out> = Endpoint<Id, Body, Out, Always<Id, Body>>;
pub type SometimesSignedPost<Id, Body, Out> = Endpoint<Id, Body, Out, Sometimes<Id, Body>>;

pub struct InQuery;
pub struct Unsigned;
pub struct Always<Id, Body>(pub StatementOf<Id, Body>);
pub struct Sometimes<Id, Body>(pub StatementOf<Id, Body>);

/// Builds what is signed. The client and the server each call it on the request as they have it.
pub type StatementOf<Id, Body> = fn(Signatory<'_>, &Id, &Body) -> Statement;

/// Where a statement is made, and with which token.
#[derive(Clone, Copy)]
pub struct Signatory<'a> {
    pub registry: &'a RegistryId,
    pub token: &'a Secret,
}

/// The schemas of an endpoint's messages.
pub struct Shapes {
    pub query: Vec<Parameter>,
    pub body: Option<Shape>,
    pub answer: Shape,
}

pub struct Shape {
    pub name: Cow<'static, str>,
    pub schema: RefOr<Schema>,
    /// The schemas that it refers to.
    pub parts: Vec<(String, RefOr<Schema>)>,
}

impl Shape {
    pub fn of<T: ToSchema>() -> Self {
        let mut parts = vec![];
        T::schemas(&mut parts);
        Self { name: T::name(), schema: T::schema(), parts }
    }
}

impl Route {
    pub const JSON: &str = "application/json";

    /// The path with `id` in it. Unlike an id, a name may hold a slash or a question mark.
    pub fn path_to(&self, id: &str) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        self.path.replace("{id}", &utf8_percent_encode(id, ESCAPED).to_string())
    }

    /// The object in `body` that the signature belongs in.
    pub fn signed_part<'a>(&self, body: &'a mut Value) -> Option<&'a mut Map<String, Value>> {
        match self.signature_in {
            Some(member) => body.get_mut(member)?.as_object_mut(),
            None => body.as_object_mut(),
        }
    }
}

impl<Id, In, Out, Signs> Endpoint<Id, In, Out, Signs> {
    const fn new(
        method: Verb,
        path: &'static str,
        access: Access,
        signing: Signing,
        signs: Signs,
        shapes: fn() -> Shapes,
    ) -> Self {
        let route = Route {
            name: "",
            summary: "",
            method,
            path,
            access,
            signing,
            signature_in: None,
            content_type: Route::JSON,
            shapes,
        };
        Self { route, signs, types: PhantomData }
    }

    pub(super) const fn named(mut self, name: &'static str, summary: &'static str) -> Self {
        self.route.name = name;
        self.route.summary = summary;
        self
    }

    pub(super) const fn answering(mut self, content_type: &'static str) -> Self {
        self.route.content_type = content_type;
        self
    }

    pub(super) const fn signature_in(mut self, member: &'static str) -> Self {
        self.route.signature_in = Some(member);
        self
    }
}

pub(super) const fn get<Id, Q: Query, Out: ToSchema>(
    path: &'static str,
    access: Access,
) -> Get<Id, Q, Out> {
    let shapes = || Shapes { query: Q::parameters(), body: None, answer: Shape::of::<Out>() };
    Endpoint::new(Verb::Get, path, access, Signing::None, InQuery, shapes)
}

pub(super) const fn bare_post<Id, Out: ToSchema>(
    path: &'static str,
    access: Access,
) -> Post<Id, Empty, Out> {
    let shapes = || Shapes { query: vec![], body: None, answer: Shape::of::<Out>() };
    Endpoint::new(Verb::BarePost, path, access, Signing::None, Unsigned, shapes)
}

pub(super) const fn post<Id, Body: ToSchema, Out: ToSchema>(
    path: &'static str,
    access: Access,
) -> Post<Id, Body, Out> {
    Endpoint::new(Verb::Post, path, access, Signing::None, Unsigned, post_shapes::<Body, Out>)
}

pub(super) const fn signed<Id, Body: ToSchema, Out: ToSchema>(
    path: &'static str,
    access: Access,
    statement: StatementOf<Id, Body>,
) -> SignedPost<Id, Body, Out> {
    Endpoint::new(
        Verb::Post,
        path,
        access,
        Signing::Required,
        Always(statement),
        post_shapes::<Body, Out>,
    )
}

pub(super) const fn sometimes_signed<Id, Body: ToSchema, Out: ToSchema>(
    path: &'static str,
    access: Access,
    statement: StatementOf<Id, Body>,
) -> SometimesSignedPost<Id, Body, Out> {
    Endpoint::new(
        Verb::Post,
        path,
        access,
        Signing::Sometimes,
        Sometimes(statement),
        post_shapes::<Body, Out>,
    )
}

fn post_shapes<Body: ToSchema, Out: ToSchema>() -> Shapes {
    Shapes { query: vec![], body: Some(Shape::of::<Body>()), answer: Shape::of::<Out>() }
}
