// The server decides who may do what. These rules only hide what it would refuse.
import { createContext, use } from "react";
import type { Schema } from "../api/client";

export const Identity = createContext<Schema<"Identity">>({ name: "", role: "reader", team: null });

export const useIdentity = () => use(Identity);

export const useCanWrite = () => useIdentity().role !== "reader";

/** Whether a model or a saved query is the user's to change. */
export function useManages(owned: { team: string | null; created_by: string }) {
  const { name, role, team } = useIdentity();
  if (role !== "submitter") return role === "admin";
  return owned.team === null ? owned.created_by === name : owned.team === team;
}
