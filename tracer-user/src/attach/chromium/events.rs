//! The DevTools events that we use, with the protocol's own names for their fields.
//!
//! Reading one cannot fail: a field that is missing or has another type gets its default. Chromium
//! may be holding a request or a page until we have acted on the event.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub fn read<T: DeserializeOwned + Default>(params: Value) -> T {
    T::deserialize(params).unwrap_or_default()
}

/// Each field of a `Value` has a deserializer of its own, so an error leaves the others readable.
fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(field).unwrap_or_default())
}

macro_rules! structs {
    ($($(#[$about:meta])* $name:ident { $($(#[$more:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$about])*
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$more])* #[serde(deserialize_with = "or_default")] pub $field: $type),*
        }
    )*};
}

structs! {
    /// `Target.attachedToTarget` and `Target.detachedFromTarget`.
    Session { session_id: String, target_info: TargetInfo, waiting_for_debugger: bool }
    TargetInfo { target_id: String, r#type: String, url: String, browser_context_id: Option<String> }

    /// `Runtime.executionContextCreated`, `…Destroyed` and `Runtime.bindingCalled`.
    Runtime { context: Context, execution_context_id: u64, payload: String }
    Context { id: u64, origin: String, aux_data: AuxData }
    AuxData { frame_id: Option<String> }

    /// `Page.frameNavigated`.
    Navigated { frame: Frame }
    Frame { id: String, loader_id: String }

    /// Any `Network.…`. Each has only some of these.
    Network {
        request_id: String, loader_id: String, frame_id: String, r#type: String,
        timestamp: Option<f64>, initiator: Initiator, request: Request, response: Response,
        redirect_response: Option<Response>, canceled: bool,
        #[serde(rename = "resourceIPAddressSpace")] address_space: Option<String>,
    }
    Initiator { r#type: String, request_id: String }
    Request { url: String, method: String, headers: Headers }
    Response {
        url: String, status: Option<u16>, headers: Headers, mime_type: String,
        from_disk_cache: bool, from_service_worker: bool, from_prefetch_cache: bool,
        #[serde(rename = "remoteIPAddress")] remote_address: String,
    }

    /// `Fetch.requestPaused`. The `network_id` is the `request_id` of its `Network` events, and is
    /// empty if it has none.
    Paused {
        request_id: String, network_id: String, frame_id: String, resource_type: String,
        request: Request, redirected_request_id: Option<String>, response_headers: Headers,
        response_status_code: Option<u16>, response_error_reason: Option<String>,
    }

    /// What a launched program's agent says of the test that it is running.
    Test { name: String }

    /// What the transport puts in the place of an event that it could not read.
    Unreadable { method: String }

    #[derive(Serialize)]
    Header { name: String, value: String }
}

/// Chromium gives them as a list, or as an object.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Headers(pub Vec<Header>);

impl From<Value> for Headers {
    fn from(headers: Value) -> Self {
        let Value::Object(all) = headers else { return Self(read(headers)) };
        Self(all.into_iter().map(|(name, value)| Header { name, value: read(value) }).collect())
    }
}

impl Headers {
    /// Several of one name are joined.
    pub fn get(&self, name: &str) -> Option<String> {
        let named = self.0.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        named.map(|it| it.value.clone()).reduce(|all, value| all + ", " + &value)
    }

    /// All but those with these names, which are in lower case.
    pub fn without(&self, names: &[&str]) -> Vec<Header> {
        self.0.iter().filter(|it| !names.contains(&&*it.name.to_lowercase())).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_of_another_type_costs_no_other_field() {
        let paused: Paused = read(json!({
            "frameId": 7, "networkId": null, "novelty": [], "requestId": "job-1",
            "request": { "headers": { "A": "1", "a": "2", "b": 3 }, "method": {}, "url": "http://h/" },
            "responseHeaders": [{ "name": "Link", "value": "x" }], "responseStatusCode": -1,
        }));
        assert_eq!(
            [paused.request_id, paused.frame_id, paused.request.url],
            ["job-1", "", "http://h/"]
        );
        assert_eq!(paused.request.headers.get("a").unwrap(), "1, 2");
        assert_eq!(paused.response_headers.get("link").unwrap(), "x");
        assert_eq!(paused.response_status_code, None);
    }
}
