import { Plus } from "lucide-react";
import { body, http, type Schema } from "../../api/client";
import { ACTIONS } from "../../lib/actions";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";

type Created = Schema<"CreatedWebhook">;

export function NewWebhook({ onCreated }: { onCreated: (webhook: Created) => void }) {
  async function create(field: (name: string) => string) {
    const webhook = {
      url: field("url"),
      format: field("format") as Created["format"],
      events: ACTIONS.filter((action) => field(action)),
    };
    onCreated(await body(http.POST("/api/v1/webhooks", { body: webhook })));
  }
  return (
    <Action
      title="New webhook"
      className="primary end"
      button={
        <>
          <Plus />
          New webhook
        </>
      }
      verb="Create"
      perform={create}
    >
      <Field label="Address">
        <input name="url" type="url" required autoComplete="off" placeholder="https://" />
      </Field>
      <Field label="Format">
        <select name="format">
          <option value="json">JSON, for a program</option>
          <option value="slack">Plain text, for Slack</option>
        </select>
      </Field>
      <fieldset className="event-choices">
        <legend>
          Events <span className="muted small">With none ticked, all are sent.</span>
        </legend>
        {ACTIONS.map((action) => (
          <label key={action} className="row small">
            <input type="checkbox" name={action} />
            {action}
          </label>
        ))}
      </fieldset>
    </Action>
  );
}
