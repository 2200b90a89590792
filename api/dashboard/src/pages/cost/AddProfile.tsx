import { useNavigate } from "react-router";
import { body, http, type Schema, type VersionPath } from "../../api/client";
import { useCan } from "../../shell/identity";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";

export function AddProfile({ path }: { path: VersionPath }) {
  const navigate = useNavigate();
  if (!useCan().submit) return null;
  async function queue(field: (name: string) => string) {
    const autocast = (field("autocast") || null) as Schema<"ProfileRequest">["autocast"];
    const { job } = await body(
      http.POST("/api/v1/models/{name}/versions/{version}/profiles/jobs", {
        params: { path },
        body: { device: field("device"), autocast },
      }),
    );
    await navigate(`/jobs/${job}`);
  }
  return (
    <Action
      title="Profile this version"
      button="Profile this version"
      className="button"
      verb="Profile"
      perform={queue}
    >
      <p>A worker runs the submitted source again. This replaces a profile of the same device.</p>
      <Field label="Device">
        <select name="device">
          <option value="auto">A GPU if there is one</option>
          <option value="cuda">A GPU</option>
          <option value="cpu">The CPU</option>
          <option value="meta">No weights: memory alone</option>
        </select>
      </Field>
      <Field label="Autocast">
        <select name="autocast">
          <option value="">Off</option>
          <option>bfloat16</option>
          <option>float16</option>
        </select>
      </Field>
    </Action>
  );
}
