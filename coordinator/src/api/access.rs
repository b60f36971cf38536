//! The `Access` service: each call, unwrapped and handed on.

use farm_model::wire::Wire;
use farm_proto::v1::access_server::Access;
use farm_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, caller, parse, reply};
use crate::state::FarmState;

#[tonic::async_trait]
impl Access for FarmState {
    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<Token> {
        reply(caller(&request)?.token)
    }

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Reply<CreateTokenResponse> {
        let by = caller(&request)?.token.name;
        let access = self.access.clone();
        let CreateTokenRequest { name, role, valid_for_ms, drivers } = request.into_inner();
        let name = parse(name)?;
        let role = parse(role)?;
        let created =
            self.storage.with(move |store| access.create(store, name, role, valid_for_ms, drivers));
        let (token, credential) = created.await?;
        tracing::info!(token = %token.name, %role, %by, "created");
        let token = Some(token.to_wire());
        let credential = credential.reveal();
        Ok(Response::new(CreateTokenResponse { token, credential }))
    }

    async fn list_tokens(&self, _: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        Ok(Response::new(ListTokensResponse { tokens: self.access.tokens().to_wire() }))
    }

    async fn revoke_token(&self, request: Request<TokenName>) -> Reply<Token> {
        let by = caller(&request)?.token.name;
        let access = self.access.clone();
        let name: farm_model::TokenName = parse(request.into_inner().name)?;
        let token = self.storage.with(move |store| access.revoke(store, &name)).await?;
        tracing::info!(token = %token.name, %by, "revoked");
        reply(token)
    }
}
