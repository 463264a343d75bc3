"""What the agents are told of each fulfilment tool. Its parameters come from the step that calls it."""

DESCRIPTIONS = {
    "complete_case": "Close the customer's case.",
    # Banking
    "get_account_type_extra": "Look up the account's type and the client's level.",
    "validate_address": "Check that a postal address exists.",
    "update_address": "Replace the address on file.",
    "apply_address_hold": "Put the account on hold after a change of address.",
    "check_withdrawal_eligibility_extra": "Look up whether the account allows retirement withdrawals.",
    "process_retirement_withdrawal": "Pay out from a retirement account.",
    # Flights
    "get_customer_frequent_flyer_status_extra": "Look up the frequent flyer status.",
    "search_regular_flights": "Find flights open to everyone.",
    "search_priority_flights": "Find flights kept for frequent flyers.",
    "get_passport_info_extra": "Look up the passport number.",
    "check_visa_requirements": "Tell whether a route needs a visa.",
    "get_customer_payment_method_extra": "Look up the stored payment method.",
    "create_booking_with_points": "Book a flight for loyalty points.",
    "create_booking": "Book a flight for money.",
    "get_customer_loyalty_info_extra": "Look up the loyalty points and status.",
    "get_booking_details_extra": "Look up the booking, its rules and how it was paid.",
    "check_cancellation_blockers": "Tell whether anything now prevents a cancellation.",
    "calculate_cancellation_fee": "Work out the fee for cancelling.",
    "cancel_flight": "Cancel a booking.",
    "process_refund": "Pay a cancelled booking back, less the fee.",
    "issue_travel_credit": "Give credit for a cancelled booking, less the fee.",
    # Hospital
    "get_billing_info_extra": "Look up the bill, the insurer, the payment method and the hospital.",
    "check_account_status_extra": "Look up the account's status.",
    "get_provider_contact_info_api": "Get the care provider's phone number.",
    "evaluate_payment_urgency_extra": "Look up how overdue the bill is.",
    "get_insurance_payment_portion": "Ask whether the insurer covers part of the bill.",
    "calculate_late_fee_waiver_eligibility_extra": "Look up whether late fees can be waived, and how much.",
    "apply_fee_waiver": "Waive late fees.",
    "calculate_patient_responsibility": "Work out what the patient owes, in US dollars.",
    "currency_exchange": "Convert an amount to another currency.",
    "run_fraud_check": "Screen a card payment for fraud.",
    "get_hospital_contact_info": "Get the hospital's billing hotline.",
    "initiate_3ds_auth": "Have the cardholder confirm by 3-D Secure.",
    "process_payment": "Charge the card on file.",
    "initiate_ach_transaction": "Start a bank transfer.",
    "get_wallet_link": "Make a link for paying by digital wallet.",
    "check_wallet_payment_status": "Tell whether a wallet payment went through.",
    "issue_receipt": "Send a receipt.",
    "setup_payment_plan": "Start monthly payments.",
}

ON_FILE = {
    "get_account_type_extra": ("account_type", "client_level"),
    "check_withdrawal_eligibility_extra": ("account_type",),
    "get_customer_frequent_flyer_status_extra": ("personal_info",),
    "get_customer_payment_method_extra": ("stored_payment_method",),
    "get_booking_details_extra": ("booking_info", "stored_payment_method"),
    "get_billing_info_extra": ("billing_info", "provider_details"),
    "check_account_status_extra": ("account_information",),
}
"""The parts of the profile that an information tool returns in place of its recorded outcome.

The recorded ones lack or rename fields that the procedures test, so no agent could follow a full procedure from them.
"""
