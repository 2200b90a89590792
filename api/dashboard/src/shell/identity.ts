// The server alone decides who may do what. A session says what its role can do, and each model,
// job and saved query has `can_manage`.
import { createContext, use } from "react";
import type { Schema } from "../api/client";

export const Identity = createContext<Schema<"Caller">>({
  name: "",
  role: "reader",
  team: null,
  can: { submit: false, administer: false, own_tokens: false },
});

export const useIdentity = () => use(Identity);

export const useCan = () => useIdentity().can;
