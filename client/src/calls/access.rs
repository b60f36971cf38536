//! Making, listing and revoking tokens.

use farm_model::wire::Wire;
use farm_model::{Role, Token};
use farm_proto::v1::{CreateTokenRequest, ListTokensRequest, TokenName};

use super::decode;
use crate::client::Client;
use crate::error::Error;

pub struct NewToken {
    pub token: Token,
    /// The text that its holder pastes. The farm cannot tell it again.
    pub credential: String,
}

impl Client {
    pub async fn create_token(
        &self,
        name: String,
        role: Role,
        valid_for_ms: Option<u64>,
        drivers: bool,
    ) -> Result<NewToken, Error> {
        let request = CreateTokenRequest { name, role: role.to_wire(), valid_for_ms, drivers };
        let created = self.access_api().create_token(request).await?.into_inner();
        Ok(NewToken { token: Token::from_wire(created.token)?, credential: created.credential })
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        let answer = self.access_api().list_tokens(ListTokensRequest {}).await?;
        decode(answer.map(|answer| answer.tokens))
    }

    pub async fn revoke_token(&self, name: String) -> Result<Token, Error> {
        decode(self.access_api().revoke_token(TokenName { name }).await?)
    }
}
