// Generated from the API's OpenAPI document by `npm run types`.
export interface paths {
    "/api/v1/models/{name}/versions/{version}/feeders": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["feeders"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/consumers": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["consumers"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/upstream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["upstream"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/downstream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["downstream"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/path": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["path"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/edges": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["edges"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/tree": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["tree"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/ops": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["ops"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/ops/{index}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["op"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/costliest": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["costliest"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/shape": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["shape"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/coupled": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["coupled"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/channel_groups": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["channel_groups"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/cuts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["cuts"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/findings": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["findings"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/export": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["export"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/view": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["view"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/view/lighting": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["view_lighting"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/diff/view": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["diff_view"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/search": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["search"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/similar": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["similar"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/overview": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["overview"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/cypher": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["run_cypher"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/cypher/schema": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["cypher_schema"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/queries": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_queries"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/queries/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_query"];
        put: operations["save_query"];
        post?: never;
        delete: operations["delete_query"];
        options?: never;
        head?: never;
        patch: operations["change_query"];
        trace?: never;
    };
    "/api/v1/queries/{name}/run": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["run_query"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_models"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_model"];
        put?: never;
        post?: never;
        delete: operations["delete_model"];
        options?: never;
        head?: never;
        patch: operations["change_model"];
        trace?: never;
    };
    "/api/v1/models/{name}/versions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_versions"];
        put?: never;
        post: operations["submit_version"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_version"];
        put?: never;
        post?: never;
        delete: operations["delete_version"];
        options?: never;
        head?: never;
        patch: operations["change_version"];
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/lineage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_lineage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/aliases": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_aliases"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/aliases/{alias}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_alias"];
        put: operations["set_alias"];
        post?: never;
        delete: operations["remove_alias"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/history": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_history"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/history": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_model_history"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/profiles": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_profiles"];
        put?: never;
        post: operations["add_profile"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/profiles/jobs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["profile_version"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/profile": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_profile"];
        put?: never;
        post?: never;
        delete: operations["delete_profile"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/memory": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["memory"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/costs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["costs"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/view/costs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["view_costs"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/versions/{version}/stages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["stages"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/models/{name}/publish": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["publish_version"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs/{job}/submission": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["read_submission"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/uploads": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["upload"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_jobs"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs/{job}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_job"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs/{job}/log": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_job_log"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs/{job}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["cancel_job"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/jobs/{job}/retry": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["retry_job"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/workers": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_workers"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/session": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_session"];
        put?: never;
        post: operations["sign_in"];
        delete: operations["sign_out"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tokens": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_tokens"];
        put?: never;
        post: operations["create_token"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tokens/{token}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        delete: operations["revoke_token"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/me": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["whoami"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/me/tokens": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_own_tokens"];
        put?: never;
        post: operations["create_own_token"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/me/tokens/{token}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        delete: operations["revoke_own_token"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/people": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_people"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/people/{person}/revoke": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["revoke_person"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/people/{person}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        delete: operations["reset_person"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_webhooks"];
        put?: never;
        post: operations["create_webhook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        delete: operations["delete_webhook"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}/pause": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["pause_webhook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["resume_webhook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}/test": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["test_webhook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}/deliveries": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["list_deliveries"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/webhooks/{webhook}/deliveries/{delivery}/retry": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post: operations["retry_delivery"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/health": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_health"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/ready": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_readiness"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/metrics": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get: operations["get_metrics"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Abilities: {
            submit: boolean;
            administer: boolean;
            own_tokens: boolean;
        };
        Advice: {
            options: string;
            peak_bytes: number;
        };
        Alias: {
            model: string;
            alias: string;
            version: number;
            graph: string | null;
            set_by: string;
            since: string;
            until: string | null;
        };
        AliasTarget: {
            version: number | string;
        };
        BlindSpotItem: {
            kind: "escape" | "untracked_write" | "unseen_call";
            module: string;
            source: string | null;
            detail: string;
        };
        Block: {
            path: string;
            type: string;
            params: number;
            flops: number;
        };
        Budget: {
            figure: string;
            limit: string;
            allowed: number;
            exceeded: boolean;
        };
        Caller: {
            name: string;
            role: "reader" | "submitter" | "admin";
            team: string | null;
            can: components["schemas"]["Abilities"];
        };
        ChangeSite: {
            path: string;
            op: number | null;
            removed: boolean;
        };
        ChangedFindings: {
            new: components["schemas"]["Finding"][];
            mended: components["schemas"]["Finding"][];
        };
        ChangedModule: {
            path: string;
            type: string;
            changes: components["schemas"]["catalog__graph__answers__Change"][];
        };
        ChangedOp: {
            change: "added" | "removed" | "changed";
            name: string;
            module: string;
            index: number;
            source: string | null;
            changes: components["schemas"]["catalog__graph__answers__Change"][];
        };
        ChannelGroup: {
            layers: string[];
            size: number;
            layer: string;
            start: number;
            step: number;
        };
        ChannelGroupsAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["ChannelGroup"][];
        };
        CostsAnswer: {
            summary: components["schemas"]["ProfileSummary"];
            unwatched_forward: components["schemas"]["Seconds"] | null;
            unwatched_backward: components["schemas"]["Seconds"] | null;
            modules: components["schemas"]["ModuleCost"][];
            ops: components["schemas"]["OpCost"][];
            notes: string[];
        };
        CoupledAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["WeightSlice"][];
            fixed: string | null;
        };
        CreatedToken: {
            name: string;
            role: "reader" | "submitter" | "admin";
            team: string | null;
            id: string;
            created_at: string;
            created_by: string;
            revoked_at: string | null;
            person: string | null;
            expires_at: string | null;
            token: string;
        };
        CreatedWebhook: {
            id: string;
            url: string | null;
            events: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted")[];
            format: "json" | "slack";
            created_at: string;
            created_by: string;
            state: "untried" | "ok" | "failing" | "waiting" | "paused";
            reason: string | null;
            attempted_at: string | null;
            waits_until: string | null;
            pending: number;
            failed: number;
            secret: string;
        };
        CrossingTensor: {
            name: string;
            shape: (number | null)[];
            symbolic_shape?: (number | string | null)[];
            dtype: string;
            role: "input" | "parameter" | "buffer" | "constant" | "activation" | "output";
            label: string | null;
            bytes: number | null;
            auxiliary: boolean;
        };
        CutItem: {
            op: number;
            after: string | null;
            before: string | null;
            tensors: components["schemas"]["CrossingTensor"][];
            bytes: number | null;
        };
        CutsAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["CutItem"][];
            max_tensors: number;
        };
        CypherRequest: {
            query: string;
            parameters?: {
                [key: string]: unknown;
            };
            model?: string | null;
        };
        CypherResult: {
            columns: string[];
            rows: unknown[][];
            truncated: boolean;
        };
        Delivery: {
            id: string;
            webhook: string;
            action: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted") | "test";
            model: string | null;
            version: number | null;
            alias: string | null;
            status: "pending" | "delivered" | "failed";
            attempts: number;
            created_at: string;
            attempted_at: string | null;
            due_at: string | null;
            response_status: number | null;
            error: string | null;
        };
        Diff: {
            identical: boolean;
            params: components["schemas"]["Total"];
            trainable_params: components["schemas"]["Total"];
            flops: components["schemas"]["Total"];
            uncounted_ops: components["schemas"]["Total"];
            profiled_on?: string;
            memory?: components["schemas"]["Total"];
            training_memory?: components["schemas"]["Total"];
            time?: components["schemas"]["Total"];
            backward_time?: components["schemas"]["Total"];
            budgets: components["schemas"]["Budget"][];
            findings: components["schemas"]["ChangedFindings"];
            review: components["schemas"]["ReviewLine"][];
            added: components["schemas"]["Block"][];
            removed: components["schemas"]["Block"][];
            changed: components["schemas"]["ChangedModule"][];
            renamed: components["schemas"]["RenamedModule"][];
            rewired: components["schemas"]["RewiredEdge"][];
            ops: components["schemas"]["ChangedOp"][];
            run: components["schemas"]["catalog__graph__answers__Change"][];
            ignored: string[];
            blind_spots: components["schemas"]["BlindSpotItem"][];
        };
        EdgeItem: {
            source: string;
            target: string;
        };
        EdgesAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["EdgeItem"][];
            unknown: string[];
            warnings: string[];
        };
        Event: {
            id: string;
            at: string;
            actor: string;
            action: "model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted";
            model: string | null;
            version: number | null;
            alias: string | null;
            person: string | null;
            changes: {
                [key: string]: components["schemas"]["catalog__protocol__registry__Change"];
            };
        };
        Example: {
            title: string;
            query: string;
            parameters: {
                [key: string]: unknown;
            };
            needs_model: boolean;
            display: "table" | "graph" | "chart";
        };
        Finding: {
            key: string;
            kind: "batch_leak" | "future_leak" | "padding_leak" | "non_finite" | "dropout_in_eval" | "scrambled_reshape" | "accidental_broadcast" | "double_softmax" | "never_ran" | "no_gradient" | "unused_result" | "tied_weights" | "blind_spot" | "unregistered_module";
            severity: "error" | "note";
            module: string;
            op: number | null;
            source: string | null;
            message: string;
            names: string[];
        };
        FindingsAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["Finding"][];
            mode: "train" | "eval";
            inputs: components["schemas"]["TensorItem"][];
            invariants: {
                [key: string]: boolean | null;
            };
            untested: {
                [key: string]: string;
            };
            unchecked: string[];
        };
        Fit: {
            bytes: number;
            fits: boolean;
            max_batch: number | null;
        };
        Guide: {
            labels: components["schemas"]["LabelGuide"][];
            relationships: components["schemas"]["RelationshipGuide"][];
            examples: components["schemas"]["Example"][];
        };
        Health: {
            status: "ok";
        };
        Job: {
            id: string;
            kind: "trace" | "profile";
            model: string;
            version: number;
            source: string;
            status: "queued" | "running" | "ready" | "failed" | "cancelled";
            stage: "queued" | "preparing" | "building" | "tracing" | "checking" | "profiling" | "writing" | "done";
            waiting: string | null;
            error: string | null;
            notes: string[];
            device: string;
            ran_on: string | null;
            queue: string;
            attempts: number;
            worker: string | null;
            isolation: ("namespaces" | "landlock" | "none") | null;
            submitted_by: string;
            created_at: string;
            started_at: string | null;
            finished_at: string | null;
            can_manage: boolean;
        };
        JobLog: {
            text: string;
            offset: number;
            done: boolean;
        };
        JobSubmission: {
            model: string;
            submission: components["schemas"]["Submission"];
            upload_kind: ("python" | "zip" | "model") | null;
            files_kept: boolean;
        };
        JsonValue: unknown;
        LabelGuide: {
            label: string;
            description: string;
            properties: string[];
        };
        LayerType: {
            type: string;
            models: number;
            layers: number;
        };
        Lighting: {
            nodes: {
                [key: string]: "selected" | "source" | "target" | "between";
            };
            edges: components["schemas"]["LitEdge"][];
        };
        Lineage: {
            model: string;
            version: number;
            ancestors: components["schemas"]["Relative"][];
            items: components["schemas"]["Relative"][];
            next: string | null;
        };
        LitEdge: {
            source: string;
            target: string;
            side: "source" | "target";
        };
        Match: {
            model: string;
            version: number | null;
            status: ("queued" | "running" | "ready" | "failed" | "cancelled") | null;
            tags: string[];
            owner: string | null;
            team: string | null;
            archived: boolean;
            version_archived: boolean;
            aliases: string[];
            updated_at: string;
            params: number | null;
            flops: number | null;
            uncounted_ops: number | null;
            layers: number | null;
            matches: number;
            places: components["schemas"]["Place"][];
            peak: components["schemas"]["Peak"] | null;
        };
        Me: {
            name: string;
            role: "reader" | "submitter" | "admin";
            team: string | null;
            person: boolean;
            token: string | null;
            expires_at: string | null;
        };
        MeasuredSize: {
            batch: number | null;
            length: number | null;
        };
        MemoryAnswer: {
            device: string;
            train: boolean;
            optimizer: ("adamw" | "adamw_fused" | "adamw_8bit" | "sgd") | null;
            gpus: number;
            batch: number | null;
            length: number | null;
            peak_bytes: number;
            peak: components["schemas"]["MemoryPoint"];
            basis: "measured" | "interpolated" | "extrapolated" | "upper_bound";
            scaled: boolean;
            scales: ("batch" | "length")[];
            measured_sizes: components["schemas"]["MeasuredSize"][];
            holds: string;
            measured_bytes: number | null;
            assumptions: {
                [key: string]: string;
            };
            fit: components["schemas"]["Fit"] | null;
            reserve_bytes: number;
            advice: components["schemas"]["Advice"][];
            timeline: components["schemas"]["MemoryPoint"][];
            modules: components["schemas"]["SavedItem"][];
            notes: string[];
        };
        MemoryParts: {
            weights: number;
            kv_cache: number;
            gradients: number;
            optimizer_state: number;
            saved_activations: number;
            temporaries: number;
            sharding_buffers: number;
            inputs: number;
        };
        MemoryPoint: {
            phase: "forward" | "backward" | "optimizer";
            module: string;
            op: number | null;
            kernel: string;
            bytes: number;
            parts: components["schemas"]["MemoryParts"];
        };
        Model: {
            name: string;
            description: string;
            tags: string[];
            owner: string | null;
            team: string | null;
            archived: boolean;
            created_at: string;
            created_by: string;
            updated_at: string;
            versions: number;
            latest: number | null;
            current: number | null;
            status: ("queued" | "running" | "ready" | "failed" | "cancelled") | null;
            aliases: {
                [key: string]: number;
            };
            params: number | null;
            flops: number | null;
            uncounted_ops: number | null;
            layers: number | null;
            can_manage: boolean;
        };
        ModelChanges: {
            description?: string;
            tags?: string[];
            add_tags?: string[];
            remove_tags?: string[];
            archived?: boolean;
            owner?: string | null;
            team?: string | null;
        };
        ModuleCost: {
            path: string;
            type: string;
            is_layer: boolean;
            forward: components["schemas"]["Seconds"] | null;
            backward: components["schemas"]["Seconds"] | null;
            saved_bytes: number | null;
        };
        ModulesAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["UnitItem"][];
            unknown?: string[];
            uncounted_layers?: string[];
        };
        NewPersonalToken: {
            name: string;
            role?: ("reader" | "submitter" | "admin") | null;
            days?: number | null;
        };
        NewToken: {
            name: string;
            role?: "reader" | "submitter" | "admin";
            team?: string | null;
        };
        NewWebhook: {
            url: string;
            events?: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted")[];
            format?: "json" | "slack";
        };
        NodeCost: {
            forward_seconds: number | null;
            backward_seconds: number | null;
            saved_bytes: number | null;
        };
        OpAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            op: components["schemas"]["OpItem"];
            inputs: components["schemas"]["TensorItem"][];
            outputs: components["schemas"]["TensorItem"][];
            feeders: number[];
            consumers: number[];
        };
        OpCost: {
            index: number;
            name: string;
            module: string;
            forward: components["schemas"]["Seconds"] | null;
            backward: components["schemas"]["Seconds"] | null;
            saved_bytes: number | null;
        };
        OpItem: {
            flops: number | null;
            output_bytes: number;
            backward_flops: number | null;
            index: number;
            name: string;
            module: string;
            call: number;
            call_name: string | null;
            inputs: string[];
            outputs: string[];
            shapes: (number | null)[][];
            symbolic_shapes: (number | string | null)[][];
            arguments: {
                [key: string]: unknown;
            };
            all_arguments: {
                [key: string]: unknown;
            } | null;
            aten: string[];
            source: string | null;
        };
        OpenFindings: {
            model: string;
            version: number;
            count: number;
        };
        OpsAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["OpItem"][];
        };
        OutputItem: {
            name: string;
            tensor: string;
        };
        Overview: {
            totals: components["schemas"]["Totals"];
            teams: components["schemas"]["TeamTotals"][];
            over_time: components["schemas"]["PeriodTotals"][];
            points: components["schemas"]["Point"][];
            layer_types: components["schemas"]["LayerType"][];
            findings: components["schemas"]["OpenFindings"][];
        };
        Paged_Alias_: {
            items: components["schemas"]["Alias"][];
            next: string | null;
        };
        Paged_Delivery_: {
            items: components["schemas"]["Delivery"][];
            next: string | null;
        };
        Paged_Event_: {
            items: components["schemas"]["Event"][];
            next: string | null;
        };
        Paged_Job_: {
            items: components["schemas"]["Job"][];
            next: string | null;
        };
        Paged_Model_: {
            items: components["schemas"]["Model"][];
            next: string | null;
        };
        Paged_Person_: {
            items: components["schemas"]["Person"][];
            next: string | null;
        };
        Paged_SavedQuery_: {
            items: components["schemas"]["SavedQuery"][];
            next: string | null;
        };
        Paged_SimilarModel_: {
            items: components["schemas"]["SimilarModel"][];
            next: string | null;
        };
        Paged_Token_: {
            items: components["schemas"]["Token"][];
            next: string | null;
        };
        Paged_Version_: {
            items: components["schemas"]["Version"][];
            next: string | null;
        };
        Paged_Webhook_: {
            items: components["schemas"]["Webhook"][];
            next: string | null;
        };
        Peak: {
            device: string;
            batch: number | null;
            length: number | null;
            peak_bytes: number;
            is_upper_bound: boolean;
        };
        PeriodTotals: {
            start: string;
            new_models: number;
            new_versions: number;
            models: number;
            versions: number;
        };
        Person: {
            name: string;
            role: ("reader" | "submitter" | "admin") | null;
            team: string | null;
            created_at: string;
            signed_in_at: string;
            confirmed_at: string;
            revoked_at: string | null;
            tokens: number;
            shared_tokens: string[];
        };
        Place: {
            path: string;
            op: number | null;
            steps: string[];
        };
        Point: {
            model: string;
            version: number;
            team: string | null;
            params: number;
            flops: number;
            uncounted_ops: number;
        };
        ProfileRequest: {
            device?: string;
            queue?: string | null;
            autocast?: ("bfloat16" | "float16") | null;
        };
        ProfileSummary: {
            device: string;
            device_type: "cpu" | "cuda" | "meta";
            torch_version: string;
            threads: number;
            autocast: string | null;
            batch: number | null;
            length: number | null;
            inference_bytes: number | null;
            training_bytes: number | null;
            saved_bytes: number | null;
            forward_seconds: number | null;
            backward_seconds: number | null;
        };
        Published: {
            model: string;
            version: number;
            created: boolean;
            graph: string;
            fingerprint: string;
        };
        QueryArguments: {
            parameters?: {
                [key: string]: unknown;
            };
            model?: string | null;
        };
        QueryChanges: {
            description?: string;
            display?: "table" | "graph" | "chart";
            pinned?: boolean;
        };
        QueryToSave: {
            query: string;
            parameters?: {
                [key: string]: unknown;
            };
            model?: string | null;
            description?: string;
            display?: "table" | "graph" | "chart";
            pinned?: boolean;
        };
        RelatedAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["RelatedItem"][];
            inputs: components["schemas"]["TensorItem"][];
            outputs: components["schemas"]["OutputItem"][];
            steering_inputs: components["schemas"]["TensorItem"][] | null;
            unknown: string[];
            warnings: string[];
        };
        RelatedItem: {
            flops: number;
            uncounted_ops: number;
            output_bytes: number;
            path: string;
            type: string;
            is_layer: boolean;
            calls: number;
            params: number;
            trainable_params: number;
            source: string | null;
            module: string;
            call_names: string[];
            call_ops: number[][];
            through: string[];
        };
        RelationshipGuide: {
            start: string;
            type: string;
            end: string;
            description: string;
            properties: string[];
        };
        Relative: {
            model: string;
            version: number;
            status: ("queued" | "running" | "ready" | "failed" | "cancelled") | "deleted";
            archived: boolean;
        };
        RenamedModule: {
            path: string;
            before: string;
            type: string;
            count: number;
        };
        ReviewLine: {
            sign: "+" | "-" | "~" | ">";
            subject: string;
            detail: string;
            places: number;
            numbers: string | null;
            paths: string[];
            sites: components["schemas"]["ChangeSite"][];
        };
        RewiredEdge: {
            change: "added" | "removed";
            source: string;
            target: string;
            module: string;
            index: number | null;
        };
        SavedItem: {
            path: string;
            type: string;
            is_layer: boolean;
            saved_bytes: number;
        };
        SavedQuery: {
            name: string;
            query: string;
            parameters: {
                [key: string]: unknown;
            };
            model: string | null;
            description: string;
            display: "table" | "graph" | "chart";
            pinned: boolean;
            team: string | null;
            created_by: string;
            updated_by: string;
            updated_at: string;
            can_manage: boolean;
        };
        SearchAnswer: {
            items: components["schemas"]["Match"][];
            next: string | null;
            incomplete: boolean;
            hint: string | null;
        };
        Seconds: {
            median: number;
            low: number;
            high: number;
        };
        Session: {
            identity: components["schemas"]["Caller"] | null;
        };
        ShapeAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            tensor: string;
            shape: (number | null)[];
            symbolic_shape: (number | string | null)[];
            unknown: string[];
        };
        SharedWeight: {
            name: string;
            stages: number[];
        };
        SimilarModel: {
            model: string;
            version: number;
            similarity: number;
            team: string | null;
            params: number;
            flops: number;
            uncounted_ops: number | null;
            layers: number;
        };
        StageItem: {
            begins: string;
            first_op: number;
            last_op: number;
            cost: number;
            params: number;
            flops: number;
            receives: components["schemas"]["CrossingTensor"][];
            bytes: number | null;
        };
        StagesAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["StageItem"][];
            by: "params" | "flops" | "memory" | "seconds" | "time";
            batch: number | null;
            length: number | null;
            split_points: string[];
            shared_weights: components["schemas"]["SharedWeight"][];
            notes: string[];
        };
        StoredProfile: {
            device: string;
            device_type: "cpu" | "cuda" | "meta";
            torch_version: string;
            threads: number;
            autocast: string | null;
            batch: number | null;
            length: number | null;
            inference_bytes: number | null;
            training_bytes: number | null;
            saved_bytes: number | null;
            forward_seconds: number | null;
            backward_seconds: number | null;
            model: string;
            version: number;
            created_by: string;
            created_at: string;
        };
        StoredProfiles: {
            items: components["schemas"]["StoredProfile"][];
            next: null;
            has_source: boolean;
        };
        Submission: {
            source: string;
            arguments?: {
                [key: string]: components["schemas"]["JsonValue"];
            };
            inputs?: string[];
            method?: string;
            mode?: ("train" | "eval") | null;
            backward?: boolean;
            pretrained?: boolean;
            weights?: string | null;
            trust?: boolean;
            profile?: boolean;
            autocast?: ("bfloat16" | "float16") | null;
            dtype?: ("float32" | "bfloat16" | "float16") | null;
            checkpointing?: boolean;
            lora?: number | null;
            quantize?: ("int8" | "int4") | null;
            check?: boolean;
            causal?: boolean | null;
            batch_dims?: {
                [key: string]: number | number[];
            } | null;
            length_dims?: {
                [key: string]: number | number[];
            } | null;
            description?: string | null;
            tags?: string[];
            owner?: string | null;
            team?: string | null;
            git_commit?: string | null;
            weights_uri?: string | null;
            parent?: string | null;
            upload?: string | null;
            device?: string;
            queue?: string;
        };
        Submitted: {
            job: string;
            model: string;
            version: number;
        };
        TeamTotals: {
            models: number;
            versions: number;
            params: number;
            flops: number;
            findings: number;
            team: string | null;
        };
        TensorItem: {
            name: string;
            shape: (number | null)[];
            symbolic_shape?: (number | string | null)[];
            dtype: string;
            role: "input" | "parameter" | "buffer" | "constant" | "activation" | "output";
            label: string | null;
        };
        Token: {
            name: string;
            role: "reader" | "submitter" | "admin";
            team: string | null;
            id: string;
            created_at: string;
            created_by: string;
            revoked_at: string | null;
            person: string | null;
            expires_at: string | null;
        };
        Total: {
            before: number;
            after: number;
            change: number;
        };
        Totals: {
            models: number;
            versions: number;
            params: number;
            flops: number;
            findings: number;
        };
        TreeAnswer: {
            blind_spots: components["schemas"]["BlindSpotItem"][];
            cypher: string | null;
            parameters?: {
                [key: string]: unknown;
            };
            next: string | null;
            items: components["schemas"]["TreeItem"][];
        };
        TreeItem: {
            flops: number;
            uncounted_ops: number;
            output_bytes: number;
            path: string;
            type: string;
            is_layer: boolean;
            calls: number;
            params: number;
            trainable_params: number;
            source: string | null;
            depth: number;
            aliases: string[];
            settings: {
                [key: string]: unknown;
            };
            shape: (number | null)[] | null;
            symbolic_shape: (number | string | null)[] | null;
        };
        UnitItem: {
            flops: number;
            uncounted_ops: number;
            output_bytes: number;
            path: string;
            type: string;
            is_layer: boolean;
            calls: number;
            params: number;
            trainable_params: number;
            source: string | null;
            module?: string | null;
            call_names?: string[];
            call_ops?: number[][];
        };
        Upload: {
            upload: string;
            bytes: number;
            kind: "python" | "zip" | "model";
        };
        Version: {
            model: string;
            number: number;
            status: "queued" | "running" | "ready" | "failed" | "cancelled";
            error: string | null;
            aliases: string[];
            description: string;
            tags: string[];
            archived: boolean;
            git_commit: string | null;
            weights_uri: string | null;
            parent: string | null;
            source: string | null;
            job: string | null;
            created_at: string;
            created_by: string;
            graph: string | null;
            fingerprint: string | null;
            params: number | null;
            flops: number | null;
            uncounted_ops: number | null;
            layers: number | null;
            ops: number | null;
            blind_spots: number | null;
            mode: ("train" | "eval") | null;
            inputs: string[];
            device: string | null;
            libraries: {
                [key: string]: string;
            };
            revision: string | null;
        };
        VersionChanges: {
            description?: string;
            tags?: string[];
            add_tags?: string[];
            remove_tags?: string[];
            archived?: boolean;
        };
        View: {
            nodes: components["schemas"]["ViewNode"][];
            edges: components["schemas"]["ViewEdge"][];
            open: string[];
            selected: string | null;
            hidden: number;
            notes: string[];
            blind_spots: components["schemas"]["BlindSpotItem"][];
        };
        ViewCosts: {
            nodes: {
                [key: string]: components["schemas"]["NodeCost"];
            };
        };
        ViewEdge: {
            source: string;
            target: string;
            shape: (number | null)[] | null;
            symbolic_shape: (number | string | null)[] | null;
            skip: boolean;
            change: ("added" | "removed") | null;
        };
        ViewNode: {
            id: string;
            kind: "module" | "run" | "loop" | "ops" | "op" | "input" | "output";
            parent: string | null;
            label: string;
            name: string | null;
            type: string;
            path: string;
            open: boolean;
            expandable: boolean;
            is_layer: boolean;
            repeat: number;
            members: string[];
            call: number | null;
            op: number | null;
            spans: number[][];
            shape: (number | null)[] | null;
            symbolic_shape: (number | string | null)[] | null;
            settings: {
                [key: string]: unknown;
            };
            params: number;
            flops: number;
            uncounted_ops: number;
            output_bytes: number;
            source: string | null;
            blind_spots: number;
            change: ("added" | "removed" | "changed" | "renamed" | "inside") | null;
        };
        Webhook: {
            id: string;
            url: string | null;
            events: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted")[];
            format: "json" | "slack";
            created_at: string;
            created_by: string;
            state: "untried" | "ok" | "failing" | "waiting" | "paused";
            reason: string | null;
            attempted_at: string | null;
            waits_until: string | null;
            pending: number;
            failed: number;
        };
        WeightSlice: {
            tensor: string;
            dim: number;
            indices: number[];
        };
        Worker: {
            id: string;
            host: string;
            pid: number;
            device: string;
            device_name: string;
            memory_bytes: number;
            queue: string;
            isolation: "namespaces" | "landlock" | "none";
            isolation_detail: string;
            job: string | null;
            started_at: string;
            outdated: boolean;
        };
        Workers: {
            items: components["schemas"]["Worker"][];
            next: null;
            queued: number;
            running: number;
        };
        catalog__graph__answers__Change: {
            what: string;
            before: unknown;
            after: unknown;
            name?: string;
        };
        catalog__protocol__registry__Change: {
            before: unknown;
            after: unknown;
        };
        Problem: {
            type: string;
            title: string;
            status: number;
            code: string;
            detail: string;
        };
        Environment: {
            device?: string | null;
            libraries?: {
                [key: string]: string;
            };
            revision?: string | null;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    feeders: {
        parameters: {
            query: {
                of: string;
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RelatedAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    consumers: {
        parameters: {
            query: {
                of: string;
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RelatedAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    upstream: {
        parameters: {
            query: {
                of: string;
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RelatedAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    downstream: {
        parameters: {
            query: {
                of: string;
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RelatedAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    path: {
        parameters: {
            query: {
                a: string;
                b: string;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ModulesAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    edges: {
        parameters: {
            query?: {
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
                grad?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EdgesAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    tree: {
        parameters: {
            query?: {
                module?: string;
                depth?: number | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TreeAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    ops: {
        parameters: {
            query?: {
                module?: string;
                reverse?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["OpsAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    op: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                index: number;
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["OpAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    costliest: {
        parameters: {
            query?: {
                by?: "params" | "flops" | "output_bytes" | "seconds" | "backward_seconds" | "saved_bytes";
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ModulesAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    shape: {
        parameters: {
            query: {
                of: string;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ShapeAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    coupled: {
        parameters: {
            query: {
                of: string;
                channels: number[];
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CoupledAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    channel_groups: {
        parameters: {
            query?: {
                of?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ChannelGroupsAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    cuts: {
        parameters: {
            query?: {
                max_tensors?: number | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CutsAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    findings: {
        parameters: {
            query?: {
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["FindingsAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    export: {
        parameters: {
            query?: {
                format?: "json" | "layers" | "networkx" | "graphml" | "dot" | "mermaid" | "model-explorer" | "text" | "svg" | "html";
                depth?: number | null;
                types?: string[] | null;
                by?: "module" | "call";
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": unknown;
                    "application/graphml+xml": unknown;
                    "text/vnd.graphviz": unknown;
                    "text/plain": unknown;
                    "image/svg+xml": unknown;
                    "text/html": unknown;
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    view: {
        parameters: {
            query?: {
                open?: string[] | null;
                reveal?: string | null;
                grad?: boolean;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["View"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    view_lighting: {
        parameters: {
            query?: {
                open?: string[] | null;
                reveal?: string | null;
                grad?: boolean;
                node?: string | null;
                reach?: "direct" | "all";
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Lighting"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    diff: {
        parameters: {
            query: {
                a: string;
                b: string;
                ignore?: string[] | null;
                max?: string[] | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Diff"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    diff_view: {
        parameters: {
            query: {
                a: string;
                b: string;
                open?: string[] | null;
                reveal?: string | null;
                removed?: boolean;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["View"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    search: {
        parameters: {
            query?: {
                q?: string | null;
                tag?: string[] | null;
                owner?: string | null;
                team?: string | null;
                no_team?: boolean;
                min_params?: number | null;
                max_params?: number | null;
                fits?: string | null;
                train?: boolean;
                batch?: number | null;
                length?: number | null;
                type?: string[] | null;
                setting?: string[] | null;
                op?: string[] | null;
                op_outside?: string[] | null;
                dtype?: string[] | null;
                chain?: string | null;
                holds?: ("batch" | "causal" | "padding")[] | null;
                broken?: ("batch" | "causal" | "padding")[] | null;
                all_versions?: boolean;
                archived?: boolean;
                sort?: "name" | "updated" | "params" | "flops" | "layers";
                desc?: boolean;
                places?: number;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SearchAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    similar: {
        parameters: {
            query?: {
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_SimilarModel_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    overview: {
        parameters: {
            query?: {
                period?: "day" | "week" | "month" | "year";
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Overview"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    run_cypher: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CypherRequest"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CypherResult"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    cypher_schema: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Guide"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_queries: {
        parameters: {
            query?: {
                pinned?: boolean | null;
                team?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_SavedQuery_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_query: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SavedQuery"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    save_query: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["QueryToSave"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SavedQuery"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_query: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    change_query: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["QueryChanges"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SavedQuery"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    run_query: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["QueryArguments"] | null;
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CypherResult"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_models: {
        parameters: {
            query?: {
                q?: string | null;
                tag?: string[] | null;
                owner?: string | null;
                team?: string | null;
                min_params?: number | null;
                max_params?: number | null;
                archived?: boolean;
                sort?: "name" | "updated" | "created" | "params" | "flops" | "layers";
                desc?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Model_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_model: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Model"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_model: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    change_model: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ModelChanges"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Model"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_versions: {
        parameters: {
            query?: {
                status?: ("queued" | "running" | "ready" | "failed" | "cancelled") | null;
                archived?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Version_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    submit_version: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Submission"];
            };
        };
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Submitted"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_version: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Version"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_version: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    change_version: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["VersionChanges"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Version"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_lineage: {
        parameters: {
            query?: {
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Lineage"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_aliases: {
        parameters: {
            query?: {
                model?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Alias_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_alias: {
        parameters: {
            query?: {
                at?: string | null;
            };
            header?: never;
            path: {
                name: string;
                alias: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Alias"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    set_alias: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
                alias: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AliasTarget"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Alias"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    remove_alias: {
        parameters: {
            query?: never;
            header?: {
                "If-Match"?: string | null;
                "If-None-Match"?: string | null;
            };
            path: {
                name: string;
                alias: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_history: {
        parameters: {
            query?: {
                version?: number | null;
                alias?: string | null;
                action?: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted") | null;
                actor?: string | null;
                since?: string | null;
                until?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Event_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_model_history: {
        parameters: {
            query?: {
                version?: number | null;
                alias?: string | null;
                action?: ("model-created" | "model-changed" | "model-deleted" | "version-added" | "version-ready" | "version-failed" | "version-cancelled" | "version-changed" | "version-deleted" | "profile-added" | "profile-deleted" | "alias-set" | "alias-removed" | "token-created" | "token-revoked" | "person-added" | "person-changed" | "person-revoked" | "person-reset" | "webhook-created" | "webhook-paused" | "webhook-resumed" | "webhook-deleted") | null;
                actor?: string | null;
                since?: string | null;
                until?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Event_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_profiles: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StoredProfiles"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    add_profile: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StoredProfile"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    profile_version: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ProfileRequest"];
            };
        };
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Submitted"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_profile: {
        parameters: {
            query?: {
                device?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_profile: {
        parameters: {
            query: {
                device: string;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    memory: {
        parameters: {
            query?: {
                batch?: number | null;
                length?: number | null;
                train?: boolean;
                optimizer?: "adamw" | "adamw_fused" | "adamw_8bit" | "sgd" | "none";
                fits?: string | null;
                gpus?: number | null;
                device?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["MemoryAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    costs: {
        parameters: {
            query?: {
                device?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CostsAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    view_costs: {
        parameters: {
            query?: {
                open?: string[] | null;
                reveal?: string | null;
                grad?: boolean;
                device?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ViewCosts"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stages: {
        parameters: {
            query: {
                count: number;
                by?: "params" | "flops" | "memory" | "seconds" | "time";
                batch?: number | null;
                length?: number | null;
                device?: string | null;
            };
            header?: never;
            path: {
                name: string;
                version: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StagesAnswer"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    publish_version: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string | null;
            };
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    description?: string | null;
                    tags?: string[];
                    owner?: string | null;
                    team?: string | null;
                    git_commit?: string | null;
                    weights_uri?: string | null;
                    parent?: string | null;
                    if_changed?: boolean;
                    source?: string | null;
                    facts?: components["schemas"]["Environment"] | null;
                    graph: {
                        [key: string]: unknown;
                    };
                };
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Published"];
                };
            };
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Published"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_submission: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                job: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["JobSubmission"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    upload: {
        parameters: {
            query?: {
                model?: boolean;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/octet-stream": string;
            };
        };
        responses: {
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Upload"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_jobs: {
        parameters: {
            query?: {
                status?: ("queued" | "running" | "ready" | "failed" | "cancelled")[] | null;
                model?: string | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Job_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_job: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                job: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Job"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_job_log: {
        parameters: {
            query?: {
                offset?: number;
            };
            header?: never;
            path: {
                job: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["JobLog"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    cancel_job: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                job: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Job"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    retry_job: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                job: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Job"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_workers: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Workers"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_session: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    sign_in: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    sign_out: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_tokens: {
        parameters: {
            query?: {
                revoked?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Token_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_token: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NewToken"];
            };
        };
        responses: {
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CreatedToken"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke_token: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                token: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    whoami: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Me"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_own_tokens: {
        parameters: {
            query?: {
                revoked?: boolean;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Token_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_own_token: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NewPersonalToken"];
            };
        };
        responses: {
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CreatedToken"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke_own_token: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                token: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_people: {
        parameters: {
            query?: {
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Person_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke_person: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                person: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Person"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reset_person: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                person: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_webhooks: {
        parameters: {
            query?: {
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Webhook_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NewWebhook"];
            };
        };
        responses: {
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CreatedWebhook"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhook: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    pause_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhook: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Webhook"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    resume_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhook: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Webhook"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    test_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhook: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Delivery"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_deliveries: {
        parameters: {
            query?: {
                status?: ("pending" | "delivered" | "failed") | null;
                limit?: number | null;
                cursor?: string | null;
            };
            header?: never;
            path: {
                webhook: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Paged_Delivery_"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    retry_delivery: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhook: string;
                delivery: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Delivery"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_health: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_readiness: {
        parameters: {
            query?: {
                writes?: boolean;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_metrics: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
